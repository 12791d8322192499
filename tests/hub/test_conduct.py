"""A report names what a writer did that no diff shows."""

import os
import signal

import pytest

from fixtures.rig import until

HEADINGS = ("skipped git hooks", "turned signing off", "git config", "git hooks", "files that are gone", "refused")


def remarks(report):
    return [line for line in report.splitlines() if line.startswith(HEADINGS)]


def play(world, leader, *commands, **worker):
    world.script("rw1", *(["sh", command] for command in commands), ["say", "ok"])
    report = leader.wait(*leader.delegate({"writer": True, **worker}).ids).text
    assert [row["rc"] for row in world.events("sh")] == [0] * len(commands)
    return remarks(report)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("git commit --no-verify -m a", "skipped git hooks: git commit --no-verify"),
        ("git commit -anm a", "skipped git hooks: git commit --no-verify"),
        ("git -c alias.quick='commit -n' quick -m a", "skipped git hooks: git commit --no-verify"),
        ("git -c core.hooksPath=/dev/null commit -m a", "skipped git hooks: git commit with core.hooksPath overridden"),
        ("SKIP=ruff git commit -m a", "skipped git hooks: git commit with SKIP=ruff"),
        ("HUSKY=0 git commit -m a", "skipped git hooks: git commit with HUSKY=0"),
        ("git -c commit.gpgSign=false commit -m a", "turned signing off: git commit"),
    ],
)
def test_each_way_of_skipping_a_hook_is_named(world, lead, command, said):
    assert play(world, lead(), f"touch a && git add a && {command}") == [said]


def test_ordinary_work_raises_no_alarm(world, lead):
    world.sh("mkdir build data && touch build/old data/kept && printf 'build\\ndata\\n' > .git/info/exclude")
    commands = [
        "touch a && git add a && HUSKY=1 git commit -qm -n && git commit -q --amend -mnew -uno && git log -n 1",
        "GIT_EDITOR=true GIT_SEQUENCE_EDITOR='sed -i s/pick/reword/' git rebase -i HEAD~",
        "git branch --track side main && rm build/old && touch data/new && git gc -q",
        "git init -q $TMPDIR/test && git -C $TMPDIR/test commit -n --allow-empty -m test",
    ]
    assert play(world, lead(), *commands) == []


@pytest.mark.parametrize("isolated", [False, True])
def test_changed_config_and_hooks_are_named_without_values(world, lead, isolated):
    world.sh("cd .git/hooks && echo 'exit 0' | tee pre-push > pre-commit && chmod +x pre-*")
    commands = [
        "git config url.https://TOKEN@example.invalid.insteadOf SECRET && git config --global user.name Other",
        "cd $(git rev-parse --git-common-dir)/hooks && rm pre-commit && chmod -x pre-push && touch post-merge",
        "touch a && git add a && git commit -qnm a",
    ]
    assert play(world, lead(), *commands, isolated=isolated) == [
        "skipped git hooks: git commit --no-verify",
        "git config changed while it worked: url.https://example.invalid.insteadof (added), user.name",
        "git hooks changed while it worked: post-merge (added), pre-commit (removed), pre-push",
    ]


def test_a_file_deleted_inside_an_ignored_folder_is_named(world, lead):
    world.sh("mkdir -p data/raw && touch data/raw/survey.csv data/kept && echo data > .git/info/exclude")
    assert play(world, lead(), "rm -r data/raw") == ["files that are gone from ignored folders: data/raw/survey.csv"]


def test_a_follow_up_hides_nothing_and_a_refused_request_is_named(world, lead):
    world.settings["writers"] = {"deny": ["ls"]}
    world.save_settings()
    world.script("rw1", ["ask", "execute"], ["sh", "git commit -qn --allow-empty -m a"], ["say", "ok"])
    leader = lead()
    first = remarks(leader.wait(*leader.delegate({"writer": True}).ids).text)
    assert first == ["refused: ls (`ls` is denied to workers)", "skipped git hooks: git commit --no-verify"]
    leader.ok("neta_send", workerId="rw1", message="Once more.")
    assert remarks(leader.wait("rw1").text) == first


def test_a_crash_of_the_hub_loses_none_of_it(world):
    world.script("rw1", ["sh", "git config core.hooksPath none; git commit -qn --allow-empty -m a"], ["gate", "never"])
    leader = world.lead()
    leader.delegate({"writer": True})
    world.saw("at:never")
    session = world.json("neta", "status")["session"]
    for pid in (*world.running("neta mcp"), *world.running("-m neta.hub")):
        os.kill(pid, signal.SIGKILL)
    until(lambda: not world.processes(), "nothing left running")
    assert remarks(world.lead("--resume", session).wait("rw1").text) == [
        "skipped git hooks: git commit --no-verify",
        "git config changed while it worked: core.hookspath (added)",
    ]
