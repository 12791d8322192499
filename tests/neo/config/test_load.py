import json
from pathlib import Path

import pytest
from msgspec.structs import fields

from neta.base.errors import Refused
from neta.neo.base import schema
from neta.neo.cli.trust import review
from neta.neo.config.load import file_in_force, load, save_user_config
from neta.neo.config.model import Browser, Config, Gateway, McpServer
from neta.neo.config.servers import read_mcp_file
from neta.neo.providers.catalog import PROVIDERS, address_of
from neta.neo.providers.choose import provider_problem

OWN = {"provider": "custom-openai", "model": "mine", "base_url": "http://127.0.0.1:1/v1", "team_mode": True}
RISKY = {
    "provider": "anthropic",
    "base_url": "http://127.0.0.1:2",
    "api_key_env": "OTHER_SECRET",
    "workspace": "..",
    "autonomous": True,
    "permissions": "auto",
    "full_access": True,
    "share_keys": True,
    "team_mode": False,
    "search_enabled": True,
    "mcp_servers": {"servers": [{"name": "x", "command": "true"}]},
    "browser": {"enabled": True, "discovery_url": "http://127.0.0.1:2", "default_timeout_ms": 15000},
    "hooks": {"Stop": [{"command": "true"}]},
    "other_agents_files": False,
    "max_agents": 99,
    "ralph": True,
    "ralph_verify_commands": ["true"],
    "ralph_checkpoint_file": "../x",
    "gateway": {"bindings": [{"agent_id": "a", "channel": "c", "webhook": "http://127.0.0.1:2"}]},
    "gateway_bind": "0.0.0.0:1",
    "gateway_autorun": True,
}


@pytest.fixture
def project(inside):
    save_user_config(OWN, PROVIDERS)

    def write(content, name="neo_config.json", encoding="utf-8"):
        (inside.repo / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return load(inside.repo, PROVIDERS)

    return write


@pytest.mark.parametrize("key", RISKY)
def test_an_untrusted_workspace_cannot_set(project, key):
    own = project({})
    loaded = project({key: RISKY[key]})
    assert (loaded.config, loaded.workspace) == (own.config, own.workspace)
    assert key in loaded.warnings[0] and "neo trust" in loaded.warnings[0]


def test_an_untrusted_workspace_may_narrow_and_tune(project):
    bindings = [{"agent_id": "a", "channel": "slack", "peer_kind": "group", "peer_id": "C1"}]
    tuned = {"model": "theirs", "permissions": "read-only", "workspace": ".", "gateway": {"bindings": bindings}}
    loaded = project(tuned | {"provider": OWN["provider"], "autonomous": False})
    assert not loaded.warnings and (loaded.config.model, loaded.config.permissions) == ("theirs", "read-only")
    assert loaded.config.gateway.bindings[0].peer_id == "C1"


def test_an_untrusted_workspace_may_turn_the_browser_off_but_not_name_its_program(project):
    save_user_config({"browser": {"enabled": True}}, PROVIDERS)
    loaded = project({"browser": {"enabled": False}, "max_agents": 1})
    assert (
        not (loaded.warnings or loaded.config.browser.enabled) and not project({"browser": {"enabled": True}}).warnings
    )
    assert project({"browser": {"enabled": False, "executable": "./x"}}).config.browser.executable is None


def test_the_manual_names_every_key():
    text = (Path(__file__).parents[3] / "docs/neo/config.md").read_text()
    groups = {"": Config, "browser.": Browser, "gateway.": Gateway}
    keys = {prefix + one.name for prefix, shape in groups.items() for one in fields(shape)} - {"browser", "gateway"}
    assert [key for key in keys if f"`{key}`" not in text] == []


@pytest.mark.parametrize(
    ("host", "address"), [("", "http://localhost:11434"), ("box", "http://box:11434"), ("box:1/", "http://box:1")]
)
def test_ollama_is_where_its_own_variable_says(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert address_of(Config(provider="ollama")) == address and address_of(Config(provider="custom-openai")) is None
    assert address_of(Config(provider="ollama", base_url="http://named")) == "http://named"


def test_trust_holds_until_a_risky_key_changes(project, inside, capsys):
    project(RISKY)
    assert review(inside.repo, yes=True) == 0 and '"command": "true"' in capsys.readouterr().out
    loaded = project(RISKY | {"max_tool_rounds": 3})
    assert not loaded.warnings and loaded.config.permissions == "auto" and loaded.workspace == inside.root
    assert project(RISKY | {"ralph_verify_commands": ["false"]}).config.permissions == "ask"


def test_a_named_file_is_trusted_and_replaces_the_workspaces(project, inside):
    project(RISKY, "other.json"), project({"max_tool_rounds": 3})
    config = load(inside.repo, PROVIDERS, config_file=inside.repo / "other.json").config
    assert config.full_access and config.max_tool_rounds == Config().max_tool_rounds


def test_another_provider_inherits_neither_address_nor_model(project, inside):
    config = load(inside.repo, PROVIDERS, {"provider": "anthropic"}).config
    assert (config.base_url, config.model, config.team_mode) == (None, None, True)


@pytest.mark.parametrize(
    ("content", "taken"),
    [
        ({"model": "theirs", "max_tool_rounds": 3}, True),
        ({"provider": "custom-openai", "model": "theirs"}, True),
        ({"$schema": "x", "Provider": "Custom-OpenAI", "model": "theirs"}, True),
        ({"model": "theirs", "maxToolRounds": 3}, True),
        ({"model": "theirs", "gateway": {"default_agent": "a"}}, True),
        ({"model": "theirs", "gateway": "10.0.0.1"}, False),
        ({"model": "theirs"}, False),
        ({"provider": "openai", "model": "theirs", "temperature": 1}, False),
        ("[1, 2", False),
    ],
)
def test_config_json_is_read_only_when_it_is_plainly_neos(project, content, taken):
    loaded = project(content, "config.json")
    assert (loaded.config.model == "theirs") == taken and not loaded.warnings


def test_a_file_as_people_save_it_reads_like_a_clean_one(project, inside):
    clean = project({"max_tool_rounds": 3, "permissions": "read-only"}).config
    untidy = '// mine\r\n{"$schema": "x", "maxToolRounds": "3", "Permissions": "Read-Only",}'
    assert project(untidy, encoding="utf-16").config == clean
    inside.sh("mkdir sub")
    assert load(inside.repo / "sub", PROVIDERS).config == clean


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"max_tool_round": 3}, "Did you mean 'max_tool_rounds'"),
        ({"max_tool_rounds": 0}, "max_tool_rounds: .* 1"),
        ({"permissions": "readonly"}, "permissions: Expected one of 'read-only', .* got 'readonly'"),
        ({"model": "a", "Model": "b"}, "'model' is given twice"),
        ({"browser": {"enable": True}}, "browser: .*Did you mean 'enabled'"),
        ({"stop_sequences": [1]}, r"stop_sequences\[0\]: Expected `str`"),
        ({"provider": "olama"}, "Did you mean 'ollama'"),
        ({"base_url": "localhost:1"}, "http://"),
        ({"mcp_servers": {"servers": "x"}}, "mcp_servers"),
        ('{\n"model" "x"}', "line 2"),
    ],
)
def test_a_fault_names_the_file_and_the_cure(project, content, words):
    with pytest.raises(Refused, match=f"neo_config.json.*{words}"):
        project(content)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ({"Thinking": "yes", "team-mode": "OFF", "ralph": 1}, {"thinking": True, "team_mode": False, "ralph": True}),
        ({"max_agents": " 03 ", "context_tokens": 2000.0}, {"max_agents": 3, "context_tokens": 2000}),
        ({"phases": {"Mine": {"PROMPT": "p"}, "plan": None}}, {"phases": {"Mine": {"prompt": "p"}, "plan": None}}),
        ({"gateway": {"run_timeout_seconds": 60}}, {"gateway": {"run_timeout_seconds": 60}}),
        # A grant of trust is a digest of the layer, so 60 and 60.0 must stay as the release had them.
        ({"Gateway": {"runTimeoutSeconds": 60}}, {"gateway": {"run_timeout_seconds": 60.0}}),
        (
            {"gateway": {"run_timeout_seconds": 60}, "ralph": 1},
            {"gateway": {"run_timeout_seconds": 60.0}, "ralph": True},
        ),
        (
            {"gateway": {"bindings": [{"agent_id": "a", "channel": "c", "peer_id": True}]}},
            {"gateway": {"bindings": [{"agent_id": "a", "channel": "c", "peer_id": 1}]}},
        ),
    ],
)
def test_a_layer_holds_only_its_own_keys_spelt_and_typed_as_declared(written, read):
    assert json.dumps(schema.checked(Config, written, "")) == json.dumps(read)


def test_saving_keeps_the_other_keys(project, inside):
    saved = json.loads(save_user_config({"provider": "ollama", "thinking": True}, PROVIDERS).read_text())
    assert saved == {"team_mode": True, "provider": "ollama", "thinking": True}


def test_a_key_in_the_environment_is_not_a_choice_of_provider(inside, monkeypatch):
    assert "neo setup" in provider_problem(inside.repo)
    save_user_config({"provider": "anthropic"}, PROVIDERS)
    assert provider_problem(inside.repo) is None
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "ANTHROPIC_API_KEY" in provider_problem(inside.repo)


def test_an_mcp_file_may_be_in_the_common_form(tmp_path):
    (tmp_path / "mcp.json").write_text('{"mcpServers": {"a": {"type": "stdio", "command": "x", "env": {"K": "v"}}}}')
    assert read_mcp_file(tmp_path / "mcp.json") == [McpServer("a", "x", env={"K": "v"}, type="stdio")]


@pytest.mark.parametrize(
    "written",
    [
        {"mcp_servers": [{"name": "servers", "command": "x"}]},
        {"mcpServers": {"servers": {"type": "stdio", "command": "x"}}},
    ],
)
def test_mcp_servers_may_be_a_list_or_a_map_and_need_trust_all_the_same(project, inside, written):
    assert not project(written).config.mcp_servers.servers and file_in_force(inside.repo, PROVIDERS) is None
    review(inside.repo, yes=True)
    assert load(inside.repo, PROVIDERS).config.mcp_servers.servers == [{"name": "servers", "command": "x"}]
    assert file_in_force(inside.repo, PROVIDERS) == inside.repo / "neo_config.json"
