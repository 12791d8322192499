"""The vault's keys under neta and an editor."""

import os
import socket

import pytest

from fixtures.model import call
from fixtures.neo import AcpClient, configure
from fixtures.real_vendors import delegate
from fixtures.rig import TIERS, until
from fixtures.terminal import Terminal
from neta.neo.config import vault_holder
from neta.neo.config.model import Config
from neta.neo.config.vault import Vault
from neta.neo.providers.keys import Keys

SECRET = "key-only-in-the-vault"


@pytest.fixture
def stocked(inside):
    vault = Vault()
    vault.create("horse battery")
    vault.put("custom-openai", SECRET)
    vault.put("bank", "not a provider's")
    yield vault
    vault_holder.let_go()


def test_an_editors_neo_is_told_to_unlock_and_then_has_the_key_until_it_is_locked(stocked, world, models):
    configure(world, model := models({"TASK": [call("shell", command="env"), "done"]}), api_key_env="UNSET")
    editor = AcpClient(world)
    refused = editor.begin("session/new", cwd=editor.cwd, mcpServers=[])()["error"]
    assert refused["code"] == -32000 and "`neo unlock`" in refused["message"]
    assert "wrong password" in world.run("neo", "unlock", stdin="wrong\n").stderr
    assert "error" in editor.begin("authenticate", methodId=editor.hello["authMethods"][0]["id"])()
    assert world.run("neo", "unlock", stdin="horse battery\r\nlogin: me\r\n").returncode == 0
    editor.ok("authenticate", methodId="vault")
    session = editor.new()
    assert editor.prompt(session, "TASK")()["result"]["stopReason"] == "end_turn"
    assert model.requests[-1].headers["authorization"] == f"Bearer {SECRET}" and SECRET not in model.requests[-1].text
    assert "is locked" in world.run("neo", "lock").stdout
    assert "`neo unlock`" in editor.prompt(session, "TASK")()["error"]["message"] and editor.close() == 0
    assert world.run("grep", "-rl", SECRET, str(world.root)).stdout == ""


def test_neta_asks_for_the_password_once_for_its_leader_and_a_confined_writer(stocked, world, models):
    write = call("write_file", path="made", content="x")
    model = models(
        {"ZZGO": [delegate("ZZWRITE", writer=True), call("neta_wait"), "all over"], "ZZWRITE": [write, "ok"]}
    )
    configure(world, model, api_key_env="UNSET")
    world.settings["tiers"] = {tier: {"backend": "neo"} for tier in TIERS}
    world.save_settings()
    screen = Terminal(world, "neta --leader neo --mux none")
    screen.see("Its password", 90)
    screen.type("horse battery")
    screen.accept("apprentice", 90)
    screen.see("neo>", 90)
    screen.type("ZZGO")
    screen.see("all over", 90)
    assert (world.repo / "made").exists()
    assert {request.headers["authorization"] for request in model.requests} == {f"Bearer {SECRET}"}


def test_it_gives_only_providers_keys_as_they_now_are_and_outlasts_bad_callers(stocked):
    vault_holder.hold(stocked, ["custom-openai"])
    address = f"{stocked.path}.socket"
    for junk in (b"", b"[1]\n", b"\xff\n", b'{"key": []}\n'):
        with socket.socket(socket.AF_UNIX) as caller:
            caller.connect(os.path.realpath(address))
            caller.sendall(junk)
    stocked.put("custom-openai", "newer")
    assert (vault_holder.held_key("custom-openai"), vault_holder.held_key("bank")) == ("newer", None)
    assert os.stat(address).st_mode & 0o077 == 0
    stocked.path.unlink()
    Vault().create("another")
    assert vault_holder.held_key("custom-openai") is None


def test_it_ends_when_unused_also_where_the_path_is_too_long_for_a_socket(stocked, world, monkeypatch):
    deep = world.root / ("d" * 120) / "vault.db"
    deep.parent.mkdir()
    stocked.path = stocked.path.rename(deep)
    monkeypatch.setenv("NEO_VAULT_PATH", str(deep))
    vault_holder.hold(stocked, ["custom-openai"])
    assert vault_holder.held_key("custom-openai") == SECRET
    vault_holder.hold(stocked, ["custom-openai"], idle_seconds=0.2)
    until(lambda: os.listdir(deep.parent) == ["vault.db"], "the holder ending")
    assert vault_holder.held_key("custom-openai") is None


def test_a_variable_that_the_config_names_comes_before_the_held_key(stocked):
    vault_holder.hold(stocked, ["custom-openai"])
    os.environ["OTHER_KEY"] = "for-another-address"
    found = [Keys().find(Config(provider="custom-openai", api_key_env=name)) for name in ("OTHER_KEY", None)]
    assert found == ["for-another-address", SECRET]
