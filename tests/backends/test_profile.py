"""What `backends.NAME.profile` in the settings changes."""

from pathlib import Path

import pytest

from neta.backends.catalog import Backends
from neta.backends.claude import Claude
from neta.settings.model import Settings


def describe(world, **profile):
    world.settings["backends"]["scripted"]["profile"] = profile
    world.save_settings()


def test_a_setting_replaces_one_fact_of_a_built_in_profile_and_leaves_the_rest():
    backends = Backends(Settings.model_validate({"backends": {"claude": {"profile": {"memoryMb": 900}}}}), Path())
    assert (backends.memory_mb("claude"), Claude.profile.memory_mb) == (900, 400)
    assert backends.named("claude").profile.login == "claude auth login"


def test_a_failed_login_names_the_command_that_the_settings_give(world, lead):
    describe(world, login="mine sign-in")
    world.script("ro1", ["fail", {"code": -32603, "message": "Incorrect API key provided"}])
    leader = lead()
    assert "Run `mine sign-in`." in leader.wait(*leader.delegate({}).ids).text


@pytest.mark.parametrize("reaches", [True, False])
def test_only_an_agent_whose_shell_reaches_the_hub_is_told_of_the_commands(world, lead, reaches):
    describe(world, shellReachesHub=reaches)
    lead().delegate({})
    assert ("`neta progress TEXT`" in world.saw("prompt")["text"]) == reaches


@pytest.mark.parametrize(("stops", "processes"), [(True, 1), (False, 2)])
def test_an_agent_whose_commands_outlive_a_cancel_is_steered_in_a_new_process(world, lead, stops, processes):
    describe(world, cancelStopsCommands=stops)
    running = {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "make", "kind": "execute"}
    world.script("ro1", ["update", running], ["gate", "never"], on={"instead": [["say", "changed course"]]})
    leader = lead()
    leader.delegate({})
    world.saw("at:never")
    leader.ok("neta_send", workerId="ro1", message="this instead")
    assert "changed course" in leader.wait("ro1").text and len(world.events("boot")) == processes
