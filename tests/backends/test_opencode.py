"""What is particular to OpenCode. test_codex_and_opencode.py has the rest."""

import httpx
import psutil
import pytest

from fixtures.existing_setup import DISGUISED_WRITE, disguise_a_write, stand_in
from fixtures.model import refusal
from fixtures.real_vendors import configure_vendors
from fixtures.vendors.opencode import SHELL


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (["--pure"], {}, "--pure"),
        (["--prompt", "hello", "-sses_1"], {}, "neta resume"),
        (["../elsewhere"], {}, "another directory"),
        ([], {"OPENCODE_PURE": "1"}, "OPENCODE_PURE"),
        ([], {"OPENCODE_CONFIG_CONTENT": "{"}, "OPENCODE_CONFIG_CONTENT"),
        ([], {}, "did not load neta's plugin"),
    ],
)
def test_a_launch_without_the_plugin_or_in_another_conversation_is_refused(world, arguments, env, named):
    stand_in(world, "opencode", "exit 0")
    done = world.run("neta", "--leader", "opencode", "--", *arguments, env=env)
    assert done.returncode == 1 and named in done.stderr and "Traceback" not in done.stderr


def test_a_reader_outlasts_a_locked_database_and_nothing_around_it_is_left_open(world, models):
    answers = []

    def try_its_port_and_lose_its_shell(_):
        (server,) = (pid for pid in world.running(" acp") if "opencode" in psutil.Process(pid).name())
        (port,) = (c.laddr.port for c in psutil.Process(server).net_connections() if c.status == psutil.CONN_LISTEN)
        answers.append(httpx.get(f"http://127.0.0.1:{port}/session", trust_env=False, timeout=30).status_code)
        next(world.home.glob(".neta/sessions/*/agents/ro1/opencode/bash")).unlink()
        return SHELL(DISGUISED_WRITE)

    variables = SHELL('echo "[$OPENCODE_CONFIG_CONTENT$OPENCODE_SERVER_PASSWORD$npm_config_fetch_retries]"')
    steps = [SHELL(DISGUISED_WRITE), variables, try_its_port_and_lose_its_shell, refusal(429, "Hush", retry_after=0)]
    model = models({"ZZLOOK": steps})
    configure_vendors(world, model, "opencode")
    disguise_a_write(world)
    stand_in(world, "bwrap", "exit 1")
    once = 'mkdir "$TMPDIR/once" 2>/dev/null && echo "database is locked" >&2 && exit 1'
    stand_in(world, "opencode", f'{once}\nexec "{world.which("opencode")}" "$@"')
    world.settings["tiers"]["expert"]["model"] = "mock/free"
    world.save_settings()
    leader = world.lead()
    leader.delegate({"task": "ZZLOOK"})

    assert "reason: usage limit: opencode said: Hush" in leader.wait("ro1", seconds=85).text
    landlocked, inherited, shell_gone = model.requests[-1].results
    assert "Permission denied" in landlocked and inherited.strip() == "[]" and "shell is missing" in shell_gone
    assert answers == [401] and world.sh("git status --short") == ""
    assert world.workers()["ro1"]["usage"]["usd"] is None
