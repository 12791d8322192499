"""Standing approvals: what a prefix covers, and who may rely on one."""

import pytest

from fixtures.model import call
from fixtures.neo import Recorder
from neta.neo.base.events import Declined
from neta.neo.chat.approval import read_answer
from neta.neo.tools.permissions import Offer
from neta.neo.tools.prefixes import covers, wanted

PERSON = {"permissions": "ask", "setup": {"personal": True}}


def shell(command):
    return call("shell", command=command)


@pytest.mark.parametrize(
    ("command", "prefixes"),
    [
        ("pytest -x tests/a.py 2>&1 | tail -5", ["pytest"]),
        ("npm run lint && npm test", ["npm run lint", "npm test"]),
        ("uv run python -m pytest -q", ["uv run python -m pytest"]),
        ("git add . && git commit -m x", ["git add", "git commit"]),
        ("scripts/test -k x", ["scripts/test"]),
        ("python gen.py 3", ["python gen.py"]),
        ("make clean test -j 4 V=1", ["make clean test"]),
        *((one, []) for one in ("make test -k deploy", "touch ~/a", "black ../other")),
        *((one, []) for one in ("rm a", "git push", "python -c 1", "sudo pytest", "npm install x", "make")),
        *((one, []) for one in ("pytest; rm a", "pytest > out", "/tmp/other/pytest", "../up.sh")),
    ],
)
def test_a_prefix_is_offered_only_where_later_words_choose_no_other_deed(tmp_path, command, prefixes):
    assert [" ".join(prefix) for prefix in wanted([], command, tmp_path.resolve())] == prefixes


@pytest.mark.parametrize(
    ("command", "covered"),
    [
        *((one, True) for one in ("npm test", "npm test -- a | head", "cd sub && CI=1 npm test", "'npm' test; ls")),
        *((one, True) for one in ("make test -j 4 V=1", "npm test -- sub/../a --out=/dev/null")),
        *((one, False) for one in ("make test deploy", "make test $(echo deploy)", "make test -C/etc")),
        *((one, False) for one in ("npm test --prefix ../other", "npm test -- --out=/srv", "npm test ~/a")),
        *((one, False) for one in ("npm testx", "npm publish", "npm test; rm a", "npm test\nrm a", "npm test | sh")),
        *((one, False) for one in ("npm test $(rm a)", "npm test `rm a`", "npm test > a", "npm test <(rm a)")),
        *((one, False) for one in ("cd / && npm test", "PATH=. npm test", "NODE_OPTIONS=x npm test", "./npm test")),
        *(
            (one, False)
            for one in ("npm_config_script_shell=x npm test", "npm() { rm a; }; npm test", "env -C / npm test")
        ),
    ],
)
def test_a_prefix_covers_no_other_command_in_the_line(tmp_path, command, covered):
    (tmp_path / "sub").mkdir()
    assert covers([("npm", "test"), ("make", "test")], command, tmp_path.resolve()) == covered


def test_always_lasts_for_the_session_and_project_for_the_next_too(turn, world):
    first = turn(shell("touch a"), shell("touch b"), shell("mkdir c"), watcher=Recorder("always", "project"), **PERSON)
    second = turn(shell("mkdir d"), shell("touch e"), **PERSON)
    assert (len(first.watcher.asked), second.failed) == (2, [False, True])
    assert world.sh("ls") == "README.md\na\nb\nc\nd\n"


def test_approving_edits_does_not_reach_into_git_or_outside_the_workspace(turn):
    writes = [call("write_file", path=path, content="x") for path in ("a", "b", ".git/hooks/pre-commit", "../c")]
    played = turn(*writes, watcher=Recorder("project"), full_access=True, **PERSON)
    assert played.failed == [False, False, True, True]


def test_a_remembered_approval_holds_in_no_clone_for_no_worker_and_not_when_read_only(turn, world):
    turn(shell("touch a"), watcher=Recorder("project"), **PERSON)
    world.sh("cp -a . ../copy")
    elsewhere = turn(shell("touch b"), permissions="ask", setup={"personal": True, "directory": world.root / "copy"})
    worker = turn(shell("touch b"), permissions="ask")
    reading = turn(shell("touch b"), permissions="read-only", setup={"personal": True})
    assert elsewhere.failed == worker.failed == reading.failed == [True]


def test_approvals_are_listed_and_forgotten_and_a_damaged_file_allows_nothing(turn, talk, world):
    turn(shell("touch a && mkdir b"), watcher=Recorder("project"), **PERSON)
    said = talk("/permissions forget 7", "/permissions forget 1", setup={"personal": True})
    assert "1  `mkdir …` · this project" in said.out and "touch" not in said.out and "Give a number" in said.err
    (file,) = (world.home / ".neo/approvals").glob("*.json")
    file.write_text(file.read_text()[:-3])
    assert turn(shell("mkdir c"), **PERSON).failed == [True] and "damaged" in talk(setup={"personal": True}).err


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        *(("Y", "once"), ("a ", "always"), ("no.", "no"), ("n, use git mv", Declined("use git mv"))),
        *(("a smaller edit", Declined("a smaller edit")), ("no tests yet", Declined("no tests yet"))),
        *((unclear, None) for unclear in ("", "yy", "yes but later", "always ask me", "/undo now", "p")),
    ],
)
def test_only_a_bare_word_allows_anything(typed, answer):
    assert read_answer(typed, Offer([], lasting=False)) == answer
