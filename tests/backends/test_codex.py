"""What is particular to Codex. test_codex_and_opencode.py has the rest."""

import shutil

import pytest

from fixtures.existing_setup import DISGUISED_WRITE, disguise_a_write, stand_in
from fixtures.model import refusal
from fixtures.needs import skip
from fixtures.real_vendors import configure_vendors
from fixtures.rig import Mcp
from fixtures.vendors.codex import SHELL, WRITE
from neta.backends import codex_arguments
from neta.backends.codex import Codex
from neta.base.errors import Refused
from neta.settings.model import BackendSettings


@pytest.mark.parametrize(
    "arguments",
    [
        *("-s read-only", "-sworkspace-write", "--sandbox=danger-full-access", "--yolo", "-a never", "-C ..", "fork"),
        *("resume --last", "-m x exec", "--disable hooks", "--enable=multi_agent_v2", "-c agents.enabled=true"),
        *("-csandbox_mode=x", "--config=hooks.Stop=[]", "-c features={}", "-c mcp_servers.neta.enabled=false"),
    ],
)
def test_arguments_that_would_free_the_leader_or_lose_its_conversation_are_refused(arguments):
    with pytest.raises(Refused, match="Codex cannot lead with"):
        codex_arguments.check(arguments.split())


def test_other_arguments_pass_and_those_that_choose_settings_are_known():
    arguments = ["-m", "resume", "--search", "-pwork", "-c", "mcp_servers.netanel.enabled=true", "--", "-s is a flag"]
    codex_arguments.check(arguments)
    assert codex_arguments.configuring(arguments) == ["-p", "work", "-c", "mcp_servers.netanel.enabled=true"]


def test_a_codex_that_cannot_run_our_hooks_does_not_lead(world):
    stand_in(world, "codex", 'echo "error: unrecognized subcommand" >&2; exit 2')
    done = world.run("neta", "--leader", "codex")
    assert done.returncode == 1 and "codex update" in done.stderr and "unrecognized subcommand" in done.stderr
    assert world.json("neta", "sessions", "--all")["sessions"] == []


def test_a_bridge_that_ignores_our_permissions_is_never_prompted(world, models):
    model = models({})
    configure_vendors(world, model, "codex")
    stand_in(world, "codex-acp", f'INITIAL_AGENT_MODE=unknown exec "{world.which("codex-acp")}"')
    leader = world.lead()
    leader.delegate({})
    assert "did not take neta's permissions" in leader.wait("ro1", seconds=80).text and not model.requests


def test_a_rate_limit_that_ends_the_turn_as_text_and_a_missing_login_are_failures(world, models):
    configure_vendors(world, models({"ZZBUSY": [refusal(429, "Slow down", retry_after=0)]}), "codex")
    backend = Codex("codex", BackendSettings(env=world.env))
    leader = world.lead()
    leader.delegate({"task": "ZZBUSY"})
    assert "reason: usage limit" in leader.wait("ro1", seconds=120).text and backend.logged_in() is True

    (world.home / ".codex/config.toml").write_text("analytics.enabled = false\nfeatures.plugins = false\n")
    leader.delegate({"backend": "codex"})
    report = leader.wait("ro2", seconds=80).text
    assert "not logged in" in report and "codex login" in report and backend.logged_in() is False


def test_the_shipped_tier_models_are_offered(world, models):
    configure_vendors(world, models({}), "codex")
    (offer,) = world.json("neta", "models", "codex")["backends"]
    offered = {f"{model['id']}[{effort}]" for model in offer["models"] for effort in offer["efforts"]}
    assert len(offer["tierModels"]) == 4 and set(offer["tierModels"].values()) <= offered


def test_without_user_namespaces_landlock_confines_a_reader_and_a_writer_still_works(world, models):
    look = [WRITE(world.repo / "typed.txt", "x\n"), SHELL(DISGUISED_WRITE), SHELL('ls > "$NETA_SCRATCH/a" && ls')]
    model = models({"ZZLOOK": [*look, "looked"], "ZZBUILD": [SHELL("git commit --allow-empty -qm built"), "built"]})
    configure_vendors(world, model, "codex")
    disguise_a_write(world)
    stand_in(world, "bwrap", "exit 1")
    # The limit is that of a namespace made for this test, and ends with it.
    script = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    cramped = [shutil.which("unshare"), "--map-root-user", "sh", "-c", script, "sh"]
    if world.run(*cramped, "true").returncode:
        skip("this system cannot make a namespace in which no other can be made")
    leader = Mcp([*cramped, world.which("neta"), "mcp"], world.env, world.repo)
    leader.delegate({"task": "ZZLOOK"})
    assert "looked" in leader.wait("ro1", seconds=80).text
    patched, disguised, listed = model.asked("ZZLOOK")[-1].results
    assert "read-only" in patched and "Permission denied" in disguised and "README.md" in listed
    leader.delegate({"task": "ZZBUILD", "writer": True})
    leader.wait("rw2", seconds=80)
    assert world.sh("git log -1 --format=%s; git status --short") == "built\n"
