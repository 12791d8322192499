import json
import signal
import subprocess
import sys

import pytest

from fixtures.canned import document
from fixtures.model import call, refusal
from fixtures.needs import needs
from fixtures.neo import configure, play
from fixtures.rig import until
from fixtures.terminal import Terminal

SLOW_IMPORTS = {"pydantic", "rich", "psutil", "prompt_toolkit", "mcp", "genai_prices", "tree_sitter", "textual", "git"}
SLOW_IMPORTS |= {"charset_normalizer"}
# The real program, which tells what it has loaded when it first reaches for the model.
AT_THE_FIRST_REQUEST = """
import dataclasses, gc, json, os, sys

def tell(event, arguments):
    if event == "socket.connect":
        ours = [module for name, module in sys.modules.items() if name.startswith("neta.neo")]
        kinds = {kind for module in ours for kind in vars(module).values() if dataclasses.is_dataclass(kind)}
        slow = [kind.__name__ for kind in kinds if kind.__module__.startswith("neta.neo")]
        print(json.dumps({"modules": list(sys.modules), "dataclasses": slow, "collects": gc.isenabled()}), flush=True)
        os._exit(0)

sys.addaudithook(tell)
from neta.neo.entry import main
main()
"""


def imported(done):
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_json_tells_the_session_result_stop_and_usage(world, models):
    done, _ = play(world, models, call("list_files"), "Finished.", flags=("--json",))
    report = json.loads(done.stdout)
    assert (done.returncode, report["result"], report["stop"]) == (0, "Finished.", "done")
    assert (report["usage"]["tokens"], report["usage"]["usd"]) == (2200, None)
    assert [one["id"] for one in world.json("neo", "sessions")["sessions"]] == [report["session"]]


def test_a_failure_is_json_too_and_exits_1(world, models):
    done, _ = play(world, models, refusal(404, "no such model"), flags=("--json",))
    assert (done.returncode, json.loads(done.stdout)["stop"]) == (1, "error") and "no such model" in done.stderr


def test_flags_work_on_either_side_and_the_prompt_may_be_piped(world, models):
    model = models({"TASK": ["a\x1b]0;title\x07b"]})
    flags = ["--provider", "custom-openai", "--base-url", model.url, "run", "--model", "m"]
    done = subprocess.run(
        [sys.executable, "-m", "neta.neo", *flags],
        input="TASK",
        env=world.env,
        cwd=world.repo,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "ab\n" and model.requests[0].body["model"] == "m"


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        (["run", "x"], "neo setup"),
        (["rnu"], "Did you mean 'run'"),
        (["run", "x", "--resume-session", "absent"], "neo sessions"),
        (["run", "x", "--config-file", "absent"], "Check the path"),
        (["setup"], "config.json"),
        (["run", "--prompt", "x"], "neo run PROMPT"),
    ],
)
def test_a_mistake_gets_its_cure_and_no_traceback(world, words, cure):
    done = world.run("neo", *words)
    assert done.returncode and cure in done.stderr and "Traceback" not in done.stderr


def test_a_run_loads_no_slow_library(world, models):
    configure(world, models({"TASK": [call("shell", command="true"), call("read_file", path="README.md"), "ok"]}))
    done = world.run("neo", "run", "TASK", "--yes", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout == "ok\n" and "httpx" in imported(done) and not imported(done) & SLOW_IMPORTS
    code = "import pathlib, neta.neo.providers.choose as c; print(not c.provider_problem(pathlib.Path()))"
    done = world.run("python", "-X", "importtime", "-c", code)
    assert done.stdout == "True\n" and not imported(done) & {"httpx", "anyio", *SLOW_IMPORTS}


def test_the_first_request_waits_for_nothing_that_it_does_not_need(world, models):
    configure(world, models({}))
    (world.repo / "AGENTS.md").write_text("Écris bien.")
    seen = json.loads(world.run("python", "-c", AT_THE_FIRST_REQUEST, "run", "TASK", "--yes").stdout)
    later = {"neta.confine.guard", "neta.confine.refusals", "neta.neo.tools.patches", "neta.neo.core.written"}
    later |= {"neta.neo.chat", "neta.neo.agents", "neta.neo.history.recorder", "neta.neo.config.vault"}
    assert not (SLOW_IMPORTS | later).intersection(seen["modules"])
    assert seen["dataclasses"] == []  # each takes most of a millisecond to make; a Struct takes next to none
    assert seen["collects"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_session_resumes_after_a_signal_with_the_results_so_far(world, models, number):
    steps = [call("shell", command="echo first"), call("shell", command="sleep 4321; echo")]
    model = models({"TASK": [steps], "AGAIN": ["back"]})
    configure(world, model)
    argv = [world.which("neo"), "run", "TASK", "--yes", "--session-id", "mine"]
    process = subprocess.Popen(argv, env=world.env, cwd=world.repo, stderr=subprocess.DEVNULL)
    until(lambda: world.running("sleep 4321"), "the command starting", 60)
    process.send_signal(number)
    code = process.wait(30)
    assert number == signal.SIGKILL or (code == 130 and not world.running("sleep 4321"))
    until(lambda: not world.running("sleep 4321"), "its keeper ending the command")
    assert world.run("neo", "run", "AGAIN", "--session-id", "mine").stdout == "back\n"
    first, second = model.requests[-1].results
    assert first == "first" and "Interrupted" in second


def test_setup_offers_a_running_ollama_and_keys_and_saves_the_choice(world, canned):
    needs("tmux")
    ollama = canned(document({"models": [{"name": "small"}, {"name": "large"}]}))
    world.env |= {"OLLAMA_HOST": ollama.url.removeprefix("http://"), "OPENROUTER_API_KEY": "dummy"}
    screen = Terminal(world, "neo setup")
    screen.see("OPENROUTER_API_KEY is set")
    assert "running, with 2 installed" in screen.text()
    screen.press("Enter")
    screen.see("large")
    screen.press("Down", "Enter")
    screen.see("exited with 0")
    saved = json.loads((world.home / ".neo/config.json").read_text())
    assert saved == {"provider": "ollama", "model": "large"}
