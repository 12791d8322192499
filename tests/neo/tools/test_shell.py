import re

import psutil
import pytest

from fixtures.model import call
from fixtures.needs import needs
from fixtures.neo import KEY, Recorder, configure
from fixtures.rig import until
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import Notice, ToolProgress
from neta.neo.core.setup import Setup


def shell(command, **more):
    return call("shell", command=command, **more)


def test_output_is_in_order_and_harmless_with_the_exit_code(turn):
    played = turn(shell(r"echo a; printf '\033[31mb\377\n' >&2; echo c; exit 3"), shell("kill -9 $$"))
    assert played.results == ["a\nb\ufffd\nc\n[Exit code 3.]", "[Killed by signal 9.]"]


@pytest.mark.slow
def test_a_time_out_ends_children_that_ignore_term_or_leave_the_group(turn, inside):
    stubborn = "trap '' TERM; setsid sleep 4321 & (sleep 4321 &); echo begun; sleep 4321"
    (result,) = turn(shell(stubborn, timeout_seconds=2)).results
    assert result.startswith("begun\n[Timed out") and not inside.running("sleep 4321")


def test_endless_output_is_cut_in_the_middle(turn):
    (result,) = turn(shell("seq 500000")).results
    assert (
        result.startswith("1\n2\n") and result.endswith("\n500000") and "truncated" in result and len(result) < 31_000
    )


def test_output_is_published_while_the_command_runs(turn, inside):
    watcher = Recorder(on_event=lambda event: isinstance(event, ToolProgress) and (inside.repo / "seen").touch())
    command = r"printf '\033[31mcaf\303'; until [ -e seen ]; do sleep 0.02; done; printf '\251'"
    played = turn(shell(command, timeout_seconds=30), watcher=watcher)
    assert watcher.of(ToolProgress)[0].text == "caf" and played.results == ["café"]


def test_a_background_job_keeps_running_and_writing_until_the_conversation_ends(turn, inside):
    job = "(until [ -e go ]; do sleep 0.02; done; seq 100000 && touch wrote; sleep 4321) & echo started"
    played = turn(shell(job), shell("touch go; until [ -e wrote ]; do sleep 0.02; done", timeout_seconds=30))
    assert played.results[0].startswith("started\n") and played.failed == [False, False]
    until(lambda: not inside.running("sleep 4321"), "the job ending")


@pytest.mark.parametrize("daemon", ["(setsid sleep 4321 &)", "(env -i setsid sleep 4321 >/dev/null 2>&1 &)"])
def test_a_daemon_lives_from_one_command_to_the_next_and_ends_with_the_conversation(turn, inside, daemon):
    start = daemon.replace("sleep 4321", "sh -c 'echo $$ > pid; exec sleep 4321'")
    played = turn(shell(f"{start}; until [ -s pid ]; do sleep 0.02; done"), shell("kill -0 $(cat pid)"))
    assert played.failed == [False, False]
    assert not psutil.pid_exists(int((inside.repo / "pid").read_text()))


def test_commands_go_on_after_one_has_killed_its_keeper_and_the_process_that_forks_them(turn, inside):
    forker = "$(cut -d' ' -f4 /proc/$PPID/stat)"
    played = turn(shell(f"sleep 4321 & kill -9 {forker} $PPID; wait"), shell("echo again"))
    assert "its keeper process died" in played.results[0] and played.results[1] == "again"
    assert not inside.running("sleep 4321")


def test_a_command_has_no_input_and_keeps_the_mark_of_the_tree_that_neo_is_in(turn, monkeypatch):
    monkeypatch.setenv("NETA_TREE", "session/worker")
    (result,) = turn(shell("readlink /proc/$$/fd/0; echo $NETA_TREE")).results
    assert result.startswith("/dev/null\nsession/worker neo/")


def test_api_keys_stay_out_of_the_shell_unless_shared(turn):
    assert KEY not in turn(shell("env")).results[0]
    assert KEY in turn(shell("env"), share_keys=True).results[0]


def test_a_command_that_cannot_be_started_is_a_failed_call(turn):
    assert turn([shell("a\0b"), shell("x" * 200_000), shell(" ")]).failed == [True] * 3


@pytest.mark.parametrize(
    "options", [{"permissions": "read-only"}, {"setup": {"read_only": True}}], ids=["mode", "lock"]
)
def test_a_reader_reads_and_writes_only_its_scratch_folder(turn, inside, monkeypatch, options):
    monkeypatch.setenv("NETA_SCRATCH", str(inside.scripts))
    watcher = Recorder("once", "once")
    allowed = [
        shell("git log --oneline | wc -l"),
        shell('echo a > "$NETA_SCRATCH/a"'),
        call("write_file", path=str(inside.scripts / "b"), content="b"),
    ]
    played = turn([*allowed, shell("touch a"), call("write_file", path="a", content="")], watcher=watcher, **options)
    assert played.failed == [False, False, False, True, True] and "read-only" in played.results[3]
    assert not watcher.asked and inside.sh("git status --short") == ""


def test_the_kernel_stops_a_write_that_the_guard_missed(turn, inside, monkeypatch):
    needs("bwrap")
    monkeypatch.setattr("neta.confine.guard.objection", lambda *_: None)
    assert turn([shell("touch a"), shell("git tag a")], permissions="read-only").failed == [True, True]
    assert inside.sh("git status --short; git tag") == ""


def test_ask_mode_asks_only_for_changes_and_always_covers_one_command(turn, inside):
    watcher = Recorder("always", "no")
    steps = [shell("cat README.md"), shell("echo a >> a"), shell("echo a >> a"), shell("rm a")]
    played = turn(steps, permissions="ask", watcher=watcher)
    assert [action.title for action in watcher.asked] == ["shell echo a >> a", "shell rm a"]
    assert inside.sh("cat a") == "a\na\n" and "declined" in played.results[3]


def test_the_middle_of_long_output_is_in_the_named_file_at_the_named_lines(turn):
    def look(request):
        first, log = re.search(r"lines (\d+)-\d+ left out; the whole output is in (\S+)", request.results[0]).groups()
        assert request.results[0].partition("\n[…")[0].endswith(f"\n{int(first) - 1}")
        return [call("read_file", path=log, offset=20_001, limit=1), call("search_files", query="FAILED", path=log)]

    long, *found = turn(shell("seq 20000; echo FAILED; seq 20000"), look).results
    assert len(long) < 11_000 and "FAILED" not in long and all("FAILED" in one for one in found)


@pytest.mark.anyio
async def test_a_stopped_commands_output_so_far_reaches_the_model(inside, models):
    model = models({"NEXT": ["ok"], "TASK": [shell("echo $((6 * 7)) built; sleep 4321")]})
    configure(inside, model, permissions="auto")
    async with open_conversation(Setup(inside.repo)) as conversation:
        await conversation.ask(
            "TASK", Recorder(on_event=lambda e: isinstance(e, ToolProgress) and conversation.cancel())
        )
        assert not inside.running("sleep 4321")
        await conversation.ask("NEXT", Recorder())
    assert model.requests[-1].results[0].startswith("42 built\n[Interrupted")


WAITING = "sh -c 'echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo late; exit 3'"


@pytest.mark.parametrize("start", [shell(f"{WAITING} &"), call("Bash", command=WAITING, run_in_background=True)])
def test_a_jobs_end_is_reported_once_with_its_code_and_last_output(turn, inside, start):
    release = shell("until [ -s pid ]; do sleep 0.02; done; touch go; while kill -0 $(cat pid); do :; done; sleep 0.5")
    played = turn(start, release, shell("true"))
    log = re.search(r"job 1; the whole output is in (\S+)", played.results[0])[1]
    (notice,) = played.watcher.of(Notice)
    assert "3" in notice.text.rpartition(")")[2] and played.requests[-1].text.count(f"[{notice.text}]\nlate") == 1
    assert (inside.repo / log).read_text() == "late\n"


def test_a_job_is_waited_for_or_stopped_by_its_id(turn, inside):
    played = turn(
        shell(f"{WAITING} &"),
        shell("sleep 4321 &"),
        call("KillShell", shell_id="2"),
        [shell("touch go"), call("job", id=1, wait_seconds=30)],
        call("job", id=9),
    )
    stopped, _, ended, absent = played.results[2:]
    assert stopped == "[Job 2 was stopped.]" and "2: sleep 4321" in absent and played.failed[4] and "3" in ended
