"""/undo, /redo and /diff, beside a person who edits the same repository."""

import itertools
import os
import threading

import pytest

from fixtures.model import call
from fixtures.rig import until

LINES = "".join(f"line {number}\n" for number in range(1, 21))


def shell(command):
    return call("shell", command=command)


def edit(path, old, new):
    return call("edit_file", path=path, old=old, new=new)


def state(world):
    files = {
        str(path.relative_to(world.repo)): (path.read_bytes(), path.stat().st_mode)
        for path in world.repo.rglob("*")
        if path.is_file() and ".git" not in path.parts
    }
    return files, world.sh("git status --short 2>&1; git diff --cached 2>&1; true")


@pytest.fixture
def work(talk, world):
    """A shell that acts without asking, in which the prompt TASK takes these steps."""
    (world.repo / "long.txt").write_text(LINES)
    world.sh("git add . && git commit -qm long")

    def run(steps, *lines, **options):
        talk.model.plays["TASK"] = [*steps, "finished"]
        return talk("TASK", *lines, **{"permissions": "auto", **options})

    return run


def test_undo_and_redo_restore_every_byte_the_index_and_the_conversation(work, talk, world):
    world.sh("echo staged >> README.md; git add README.md; printf 'mine\\r\\n' >> README.md; echo draft > notes")
    before, after, undone = state(world), [], []
    steps = [
        edit("long.txt", "line 2\n", "two\n"),
        shell("rm notes; echo gone > README.md; chmod +x long.txt; touch made"),
    ]
    said = work(
        steps, lambda: after.append(state(world)), "/undo", lambda: undone.append(state(world)), "/redo", "NEXT"
    )
    assert undone == [before] and after == [state(world)] and after != [before], said.err
    assert "deleted: made" in said.out and "brought back: notes" in said.out and "TASK" in talk.model.requests[-1].text


def test_turns_are_undone_one_by_one_after_a_restart_and_a_prompt_ends_redo(work, talk, world):
    talk.model.plays["MORE"] = [shell("echo 2 > b"), "finished"]
    resume = {"resume": work([shell("echo 1 > a")], "MORE").chat.conversation.session.id}
    talk("/undo", setup=resume)
    assert world.sh("git status --short") == "?? a\n"
    said = talk("/undo", "/undo", "FRESH", "/redo", "/export out.md", setup=resume)
    assert talk.model.requests[-1].turns == [("user", "FRESH")] and world.sh("git status --short") == "?? out.md\n"
    assert "no turn to take back" in said.err and "nothing to redo" in said.err
    assert "TASK" not in (world.repo / "out.md").read_text()


def test_what_the_person_saved_between_calls_and_after_the_turn_stays(work, world):
    def meanwhile(request):
        world.sh("sed -i 's/line 10/mine during/' long.txt; echo new > theirs")
        return shell("sed -i 's/line 20/twenty/' long.txt")

    said = work(
        [edit("long.txt", "line 1\n", "one\n"), meanwhile],
        lambda: world.sh("sed -i 's/line 15/mine after/' long.txt"),
        "/diff",
        "/undo",
    )
    assert (world.repo / "long.txt").read_text() == LINES.replace("line 10", "mine during").replace(
        "line 15", "mine after"
    )
    assert (world.repo / "theirs").exists() and "+one" in said.out and "+twenty" in said.out
    assert "+mine" not in said.out and "theirs" not in said.out


def test_a_conflict_changes_nothing_until_that_file_is_excepted(work, talk, world):
    seen = []
    said = work(
        [shell("echo neo > README.md; touch made")],
        lambda: world.sh("echo mine > README.md"),
        "/undo",
        lambda: seen.append(world.sh("git status --short")),
        "/undo except absent",
        "/undo except README.md",
    )
    assert seen == [" M README.md\n?? made\n"] and "later changes to README.md" in said.err
    assert "did not change absent" in said.err and not said.chat.conversation.session.messages
    assert world.sh("cat README.md; git status --short") == "mine\n M README.md\n"


def test_redo_keeps_what_the_person_saved_since_the_undo(work, world):
    said = work([shell("echo neo > made")], "/undo", lambda: world.sh("echo mine > made"), "/redo")
    assert (world.repo / "made").read_text() == "mine\n" and "later changes to made" in said.err


def test_a_file_saved_during_a_long_command_is_left_unless_all_is_asked_for(work, world, monkeypatch):
    monkeypatch.setattr("neta.neo.history.recorder.BRIEF_SECONDS", 0)
    os.mkfifo(world.root / "gate")

    def save():
        with open(world.root / "gate", "w"):
            (world.repo / "README.md").write_text("mine\n")

    threading.Thread(target=save, daemon=True).start()
    seen = []
    steps = [edit("long.txt", "line 1\n", "one\n"), shell("tee ../log < ../gate")]
    said = work(
        steps, "/diff --stat", "/undo", lambda: seen.append(world.sh("git status --short")), "/redo", "/undo all"
    )
    assert seen == [" M README.md\n"] and "possibly by you: README.md" in said.out
    assert world.sh("git status --short") == "" and "left, as you may have changed them" in said.out


def test_a_commit_is_reverted_and_the_persons_later_one_stays(work, world):
    work(
        [shell("echo neo > made; git add made; git commit -qm Neo")],
        lambda: world.sh("echo mine > theirs; git add theirs; git commit -qm Mine"),
        "/undo",
    )
    assert world.sh("git log --format=%s -3; git status --short; ls").split("\n")[:-1] == [
        *("Undo Neo's turn: TASK", "Mine", "Neo"),
        *("README.md", "long.txt", "theirs"),
    ]


def test_an_ignored_file_comes_back_from_an_edit_and_is_named_after_a_command(work, world):
    world.sh("printf '.env\\ncache\\n' > .gitignore; echo KEY=1 > .env; echo old > cache")
    said = work([edit(".env", "KEY=1", "KEY=2"), shell("echo newer > cache")], "/undo")
    assert world.sh("cat .env cache") == "KEY=1\nnewer\n"
    assert "not taken back: ignored files that a command changed or deleted: cache" in said.out


@pytest.mark.parametrize(
    ("start", "between"),
    [
        ("", "echo .env > .gitignore"),
        ("echo .env > .gitignore; echo KEY=0 > .env", "rm .gitignore"),
    ],
    ids=["ignored", "no-longer-ignored"],
)
def test_a_file_that_git_saw_for_a_part_of_the_turn_is_undone_and_redone(work, world, start, between):
    world.sh(start or "true")
    states = [state(world)]
    look = lambda: states.append(state(world))  # noqa: E731
    steps = [call("write_file", path=".env", content="KEY=1\n"), shell(between), edit(".env", "1", "2")]
    said = work(steps, look, "/undo", look, "/redo", look)
    assert states[2:] == states[:2] and (world.repo / ".env").read_text() == "KEY=2\n", said.err


def test_an_undo_that_fails_in_the_repository_leaves_the_ignored_files_too(work, world):
    world.sh("echo .env > .gitignore; echo KEY=1 > .env")
    steps = [edit(".env", "1", "2"), shell("touch a; git add a")]
    said = work(steps, (world.repo / ".git/index.lock").touch, "/undo")
    assert world.sh("cat .env; ls a") == "KEY=2\na\n" and "Took back" not in said.out


def test_without_git_edits_are_undone_and_commands_are_named(work, world):
    world.sh("rm -rf .git")
    said = work([edit("README.md", "hello", "bye"), shell("touch made")], "/diff", "/undo")
    assert world.sh("cat README.md; ls made") == "hello\nmade\n" and "+bye" in said.out
    assert "whatever `touch made` changed, as this is not a git repository" in said.out


def test_a_patch_of_several_files_and_calls_that_share_an_id_are_undone_whole(work, world, monkeypatch):
    monkeypatch.setattr("fixtures.model.IDS", itertools.repeat(0))
    patch = "*** Begin Patch\n*** Add File: one\n+1\n*** Delete File: long.txt\n*** End Patch"
    seen = []
    work([call("apply_patch", input=patch), shell("touch two")], lambda: seen.append(world.sh("ls")), "/undo")
    assert seen == ["README.md\none\ntwo\n"] and world.sh("git status --short") == ""


def test_a_job_is_named_as_beyond_undo(work):
    assert "went on to change in the background" in work([shell("touch a; sleep 984 &")], "/undo").out


def test_a_stopped_command_is_undone_as_far_as_it_got(work, talk, world, monkeypatch):
    from neta.neo.base.events import ToolProgress
    from neta.neo.chat.chat import Chat

    chats, begin = [], Chat.__post_init__

    async def stop(screen, event):
        if isinstance(event, ToolProgress):
            chats[0].interrupt()

    monkeypatch.setattr(Chat, "__post_init__", lambda chat: chats.append(chat) or begin(chat))
    monkeypatch.setattr("neta.neo.shell.piped.Piped.show", stop)
    work([shell("touch made; echo begun; sleep 983")], lambda: until((world.repo / "made").exists, "it"), "/undo all")
    assert world.sh("git status --short") == ""


def test_an_unrecorded_turn_is_not_said_to_be_undone(work, world):
    said = work([shell("touch made")], "/diff", "/undo", "/undo chat", undo=False)
    assert "is not known" in said.err and "Not shown: whatever 1 turn changed" in said.out
    assert (world.repo / "made").exists() and not said.chat.conversation.session.messages


def test_read_only_undoes_no_file(work, world):
    said = work([shell("touch made")], "/permissions read-only", "/undo")
    assert "read-only" in said.err and (world.repo / "made").exists()


def test_undo_reaches_back_over_a_compaction(work, talk):
    talk.model.plays["LONG"] = ["word " * 3000]
    work([], "LONG", "LONG again", "/compact", "/undo", "NEXT", context_tokens=30_000)
    prompts = [text for role, text in talk.model.requests[-1].turns if role == "user"]
    assert prompts == ["TASK", "LONG", "NEXT"]


def test_a_record_from_a_newer_neo_or_of_a_call_that_was_killed_is_never_guessed_at(work, talk, world):
    session = work([shell("touch made")]).chat.conversation.session
    lines = session.path.read_text().splitlines(keepends=True)
    session.path.write_text("".join(lines).replace('"lasting":[],"version":1', '"lasting":[],"version":2,"more":1'))
    assert "newer Neo" in talk("/undo", setup={"resume": session.id}).err
    session.path.write_text("".join(line for line in lines if '"finished":true' not in line))
    assert "as Neo was killed during it" in talk("/undo", setup={"resume": session.id}).out
    assert (world.repo / "made").exists()


@pytest.mark.parametrize(
    "command",
    [
        "git reset -q --hard && git clean -fdq",
        "git stash -q -u",
        "git add -A && git commit -qm all",
        "rm -r sub; ln -s long.txt sub; mv README.md 'new name'",
        "find . -name '*.txt' | xargs sed -i s/line/row/",
    ],
)
def test_the_persons_uncommitted_work_comes_back_from_a_careless_command(work, world, command):
    world.sh("echo staged >> README.md; git add .; echo more >> long.txt; mkdir sub; echo draft > sub/notes")
    before, seen = state(world)[0], []
    look = lambda: seen.append(state(world)[0])  # noqa: E731
    said = work([shell(command)], look, "/undo all", look, "/redo", look, "/undo all", look)
    assert seen[1::2] == [before, before] and seen[0] == seen[2], said.err


def test_undo_works_from_a_subfolder_of_a_repository_with_no_commit(work, world):
    world.sh("rm -rf .git; git init -q; mkdir sub; echo mine > sub/a")
    work([edit("a", "mine", "neo"), shell("touch b c")], "/undo except c", workspace=str(world.repo / "sub"))
    assert world.sh("cat sub/a; ls sub") == "mine\na\nc\n"


def test_a_turn_that_the_person_has_committed_is_undone_with_no_new_commit(work, world):
    work([edit("README.md", "hello", "bye")], lambda: world.sh("git commit -qam Mine"), "/undo")
    assert world.sh("cat README.md; git log --format=%s -1; git status --short") == "hello\nMine\nM  README.md\n"


def test_what_is_saved_while_a_question_waits_is_the_persons(work, world, monkeypatch):
    async def approve(screen, call, action):
        world.sh("echo mine > README.md")
        return "once"

    monkeypatch.setattr("neta.neo.shell.piped.Piped.approve", approve)
    work([shell("cp README.md copy")], "/undo all", permissions="ask")
    assert world.sh("git status --short") == " M README.md\n"
