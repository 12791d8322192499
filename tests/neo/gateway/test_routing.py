import itertools
import json

import pytest

from fixtures.model import call
from fixtures.neo import configure, play
from neta.base.errors import Refused
from neta.neo.config.model import Binding, Gateway
from neta.neo.config.routing import Envelope, check_bindings, route
from neta.neo.gateway import access
from neta.neo.gateway.intake import read_posted

GATEWAY = Gateway(
    bindings=[
        Binding("ops", "slack", "workspace-1", "group", "COPS"),
        Binding("support", "Discord", peer_kind="channel", peer_id=998877),
        Binding("dm", "telegram", peer_kind="direct"),
        Binding("rest", "slack"),
    ]
)
TOKEN = "a-token-for-these-tests"


@pytest.mark.parametrize(
    ("envelope", "key"),
    [
        (("slack", "group", "COPS", "workspace-1"), "agent:ops:slack:group:COPS"),
        (("slack", "group", "COPS", "workspace-1", "17.01"), "agent:ops:slack:group:COPS:thread:17.01"),
        (("slack", "group", "COPS", "workspace-2"), "agent:rest:slack:group:COPS"),
        (("slack", "group", "cops", "workspace-1"), "agent:rest:slack:group:cops"),
        (("discord", "channel", "998877"), "agent:support:discord:channel:998877"),
        (("discord", "group", 998877, None, ""), "agent:main:discord:group:998877"),
        (("telegram", "direct", 7), "agent:dm:main"),
        (("telegram", "direct", 7, None, 0), "agent:dm:main:thread:0"),
        (("webhook", "main"), "agent:main:main"),
        (("matrix", "group", "!a:b.example"), "agent:main:matrix:group:!a%3Ab.example"),
    ],
)
def test_the_first_matching_binding_names_the_agent_and_the_place_names_the_session(envelope, key):
    assert route(GATEWAY, Envelope(*envelope)).session_key == key


def test_no_two_rooms_share_a_session_whatever_their_ids():
    odd = [
        "a",
        "A",
        "a ",
        "a%20",
        "a:thread:b",
        "a%3Athread%3Ab",
        "b",
        ":",
        "group:a",
        "a:group",
        "main",
        "../x",
        "a\n",
    ]
    rooms = list(itertools.product(odd, ("group", "channel"), odd, [None], [None, *odd]))
    rooms += [("a", "main", None, None, thread) for thread in [None, *odd]]
    routes = [route(Gateway(), Envelope(*one)) for one in rooms]
    assert len({one.session_key for one in routes}) == len({one.session_id.lower() for one in routes}) == len(rooms)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"peer_kind": "crowd"}, "peer_kind.*'group'"),
        ({"peer_id": None}, "peer_id is required"),
        ({"peer_id": True}, "peer_id must be a string"),
        ({"thread_id": 1712345678.0001}, "thread_id must be a string"),
        ({"peer_id": "x" * 257}, "peer_id is over the limit"),
        ({"peer_id": "\ud800"}, "not valid Unicode"),
        ({"channel": ""}, "channel is empty"),
        ({"thred_id": "T"}, "Did you mean 'thread_id'"),
    ],
)
def test_a_faulty_envelope_is_refused_with_its_cause(change, cause):
    body = {"envelope": {"channel": "slack", "peer_kind": "group", "peer_id": "C"} | change, "message": "hi"}
    with pytest.raises(Refused, match=cause):
        read_posted(json.dumps(body).encode())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_is_read_as_windows_tools_send_it(encoding):
    body = '{"Envelope": {"channel": "slack", "peerKind": "Group", "peer_id": 5}, "message": "héllo"}'
    posted = read_posted(body.encode(encoding))
    assert (posted.envelope, posted.message) == (Envelope("slack", "group", "5"), "héllo")


@pytest.mark.parametrize("webhook", ["localhost/hook", "file:///tmp/x", "http://", "http://localhost:port/"])
def test_a_webhook_that_is_no_web_address_is_refused_at_the_start(webhook):
    with pytest.raises(Refused, match=r"bindings\[0\].webhook"):
        check_bindings(Gateway(bindings=[Binding("a", "slack", webhook=webhook)]))


@pytest.mark.parametrize(
    ("bind", "address"),
    [
        ("127.0.0.1:1", "127.0.0.1"),
        ("localhost:1", "127.0.0.1"),
        (":1", "127.0.0.1"),
        ("1", "127.0.0.1"),
        ("[::1]:1", "::1"),
    ],
)
def test_loopback_needs_no_token(bind, address):
    assert access.listening_address(bind, None) == (address, 1)


@pytest.mark.parametrize("bind", ["0.0.0.0:1", "[::]:1", "0:1", "127.0.0.1.example.invalid:1"])
def test_any_other_address_needs_a_real_token(bind):
    for token, cause in ((None, "not a loopback address"), ("short", "at least 16")):
        with pytest.raises(Refused, match=cause):
            access.listening_address(bind, token)
    assert access.listening_address(bind, TOKEN)[1] == 1


@pytest.mark.parametrize("bind", ["localhost", "localhost:65536", "http://localhost:1", ""])
def test_a_malformed_address_shows_the_right_form(bind):
    with pytest.raises(Refused, match="HOST:PORT"):
        access.listening_address(bind, None)


def test_the_model_can_ask_for_a_route_only_when_the_gateway_is_enabled(world, models):
    steps = (call("gateway_route", channel="slack", peer_kind="group", peer_id="C1"), "ok")
    gateway = {"enabled": True, "bindings": [{"agent_id": "ops", "channel": "slack"}]}
    _, request = play(world, models, *steps, flags=(), gateway=gateway)
    assert json.loads(request.results[0])["session_key"] == "agent:ops:slack:group:C1"
    assert "gateway_route" not in play(world, models, "ok")[1].tools


def test_the_shell_shows_routes_and_never_a_webhooks_path(world, models):
    binding = {"agent_id": "ops", "channel": "slack", "account_id": "w 1", "webhook": "http://127.0.0.1:1/secret"}
    configure(world, models({}), gateway={"bindings": [binding]})
    lines = [
        "/gateway",
        "/gateway route slack group C1 T2 --account 'w 1'",
        "/gateway sessions",
        "/gateway route slack",
    ]
    done = world.run("neo", stdin="\n".join(lines))
    assert "slack, account w 1 → ops" in done.stdout and "secret" not in done.stdout
    assert "agent:ops:slack:group:C1:thread:T2" in done.stdout and "no message here" in done.stdout
    assert "Usage: /gateway route" in done.stderr
