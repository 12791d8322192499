import random
import sys

import pytest

from neta.base.errors import Refused
from neta.neo.config.model import Binding, Config, Gateway, Slack, Telegram
from neta.neo.config.routing import check_bindings
from neta.neo.config.trust import needing_trust
from neta.neo.gateway.chat.connecting import open_services, take_tokens
from neta.neo.gateway.chat.rooms import check_repositories
from neta.neo.gateway.chat.splitting import split
from neta.neo.providers.keys import Keys, environment_without_keys

NOWHERE = "http://127.0.0.1:1"  # never called


def test_a_split_loses_nothing_and_every_part_fits():
    def size(text):
        return len(text.encode())

    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices(["a", "😀", "word ", "line\n", "end\n\n", "é" * 30], k=chance.randrange(80)))
        parts = split(text, limit := chance.randrange(8, 60), size)
        assert "".join("".join(parts).split()) == "".join(text.split())
        assert all(part.strip() and size(part) <= limit for part in parts)
    assert split("one two\nthree four", 12, len) == ["one two\n", "three four"]


@pytest.mark.parametrize(("name", "library"), [("telegram", "telegram"), ("slack", "aiohttp")])
def test_without_the_extra_the_install_command_is_given(monkeypatch, name, library):
    monkeypatch.delitem(sys.modules, f"neta.neo.gateway.chat.{name}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    settings = {"telegram": Telegram, "slack": Slack}[name](base_url=NOWHERE)
    with pytest.raises(Refused, match=rf"gateway.{name} needs .*pip install '.\[chat\]'"):
        open_services(Gateway(**{name: settings}), {}, print)


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [("BOT", "", "Set BOT, or"), ("BOT", '"1:secret"', "a quote"), ("1:secret", "", "name the variable")],
)
def test_a_faulty_token_is_named_and_not_shown(inside, monkeypatch, variable, value, words):
    monkeypatch.setenv("BOT", value)
    with pytest.raises(Refused, match=words) as refusal:
        take_tokens(Gateway(telegram=Telegram(variable)), Keys())
    assert "secret" not in str(refusal.value)


def test_no_neo_hands_a_token_to_a_command(monkeypatch):
    monkeypatch.setenv("SLACK_APP_TOKEN", "xapp-1")
    assert "SLACK_APP_TOKEN" not in environment_without_keys(Config(share_keys=True, gateway=Gateway(slack=Slack())))


def test_a_cloned_repository_cannot_open_a_chat_or_steer_the_users():
    team = {"agent_id": "a", "channel": "slack", "repository": "."}
    for theirs in ({"telegram": {}}, {"slack": {"allow": ["U1"]}}, {"bindings": [team]}):
        assert needing_trust({"gateway": theirs}, Config())
    rerouted = {"gateway": {"default_agent": "other"}}
    assert needing_trust(rerouted, Config(gateway=Gateway(slack=Slack()))) and not needing_trust(rerouted, Config())


def test_a_binding_that_could_not_work_is_refused_at_the_start(tmp_path):
    for gateway, words in [
        (Gateway(bindings=[Binding("a", "irc", repository=".")]), "telegram and slack"),
        (Gateway(bindings=[Binding("a", "slack", hold=True)]), "Add its repository"),
        (Gateway(telegram=Telegram(base_url="nowhere")), "not a web address"),
    ]:
        with pytest.raises(Refused, match=words):
            check_bindings(gateway)
    for repository, read_only, words in [("missing", False, "no folder"), (".", True, "--read-only")]:
        with pytest.raises(Refused, match=words):
            check_repositories(Gateway(bindings=[Binding("a", "slack", repository=repository)]), tmp_path, read_only)
