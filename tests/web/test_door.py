"""Who gets in, and what they may send."""

import json
import socket

import pytest

from fixtures.page import PageServer
from neta.base.errors import Refused
from neta.web.address import PageAddress, origin_of
from neta.web.rendering import STATIC

pytestmark = pytest.mark.slow


def pairings(world):
    return world.home / ".neta/web/pairings.json"


def test_a_link_pairs_once_by_post_and_its_secrets_are_not_stored(world, server):
    stranger, token = server.stranger(), server.link.partition("#")[2]
    for path in ("/", "/new", "/browsers", "/events?of=*", "/s/x", "/s/x/rw1/change", "/s/x/lines", "/static"):
        assert stranger.get(path).status_code == 401
    assert "set-cookie" not in stranger.get(f"/pair?token={token}").headers
    assert stranger.get(f"{STATIC}/%2e%2e/pairing.py").status_code == 404
    guesses = [stranger.post("/pair", json={"token": "guess"}).status_code for _ in range(21)]
    assert guesses == [403] * 20 + [429]

    answer = stranger.post("/pair", json={"token": token})
    assert "httponly" in (cookie := answer.headers["set-cookie"].lower()) and "samesite=lax" in cookie
    page = stranger.get("/")
    assert page.status_code == 200 and page.headers["cache-control"] == "no-store"
    assert "default-src 'none'" in (policy := page.headers["content-security-policy"]) and "unsafe" not in policy
    assert server.stranger().post("/pair", json={"token": token}).status_code in (403, 429)

    stored = b"".join(file.read_bytes() for file in (world.home / ".neta").rglob("*") if file.is_file())
    assert not any(secret.encode() in stored for secret in (token, answer.json()["key"], *stranger.cookies.values()))
    assert pairings(world).stat().st_mode & 0o077 == 0

    late = world.json("neta", "web")["url"]
    saved = json.loads(pairings(world).read_text())
    assert saved["format"] == 1
    pairings(world).write_text(json.dumps({**saved, "links": dict.fromkeys(saved["links"], 1.0)}))
    assert "too old" in server.stranger().post("/pair", json={"token": late.partition("#")[2]}).text


def test_an_action_needs_the_cookie_the_key_the_origin_and_a_post_within_the_limits(server):
    client, body = server.paired(), {"id": "x"}

    def status(**headers):
        return client.post("/do/dismiss", json=body, headers=headers).status_code

    assert status() == 200
    assert status(**{"x-neta-key": ""}) == status(cookie="none=1") == 401
    assert {status(origin=origin) for origin in ("", "null", "http://127.0.0.1:1", "http://other.invalid")} == {403}
    assert status(host="rebound.invalid", origin="http://rebound.invalid") == 421
    assert client.get("/do/dismiss?id=x").status_code == client.put("/do/dismiss").status_code == 405
    assert client.get("/", headers={"sec-fetch-site": "same-site", "sec-fetch-dest": "empty"}).status_code == 403
    assert client.get("/", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}).status_code == 200

    assert {client.post("/do/send", content=bad).status_code for bad in (b"[]", b"\xff", b"[" * 100_000)} == {400}
    assert "no such session" in client.post("/do/stop", json={"session": ".."}).text
    task = {"repository": "/", "once": "12345678", "message": "x"}
    assert "does not know that repository" in client.post("/do/start", json=task).text
    assert server.stranger().post("/pair", content=iter([b" " * 600] * 2)).status_code == 413
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as raw:
        headers = {**client.build_request("POST", "/").headers, "content-length": 2 << 20}
        lines = ["POST /do/send HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        raw.sendall("\r\n".join(lines).encode())
        assert b" 413 " in raw.recv(100)
    assert 429 in {client.post("/do/none").status_code for _ in range(120)}


def test_a_pairing_survives_a_restart_until_it_is_revoked(world, server):
    first, second = server.paired(), server.paired(world.json("neta", "web")["url"])
    assert "already served" in world.run("neta", "web", "--host", "localhost").stderr
    assert "█" in (printed := world.sh("neta web")) and f"{server.url}/pair#" in printed
    assert server.stop() == 0
    server.start_again()
    listed = world.json("neta", "web", "--paired")["browsers"]
    with first.stream("GET", "/events") as events:
        lines = events.iter_lines()
        assert next(lines) == "data: changed"
        world.sh(f"neta web --revoke {listed[0]['id']}")
        assert not any(lines)
    assert (first.get("/").status_code, second.get("/").status_code) == (401, 200)
    assert world.json("neta", "web", "--revoke", "all") == {"revoked": 1}
    assert server.stranger().post("/pair", json={"token": server.link.partition("#")[2]}).status_code == 403


def test_a_browser_that_was_unused_for_too_long_is_a_stranger(world, server):
    browser = server.paired()
    for days, status in ((89, 200), (91, 401)):
        stored = json.loads(pairings(world).read_text())
        stored["browsers"][0]["seen_at"] -= days * 86400
        pairings(world).write_text(json.dumps(stored))
        assert browser.get("/").status_code == status


@pytest.mark.parametrize(("content", "said"), [('{"format": 2, "browsers": 7}', "newer neta"), ("{", "damaged")])
def test_pairings_that_cannot_be_read_are_refused_untouched(world, content, said):
    pairings(world).parent.mkdir()
    pairings(world).write_text(content)
    assert said in world.run("neta", "web", "--port=0").stderr and pairings(world).read_text() == content


def test_no_process_of_a_worker_or_the_leader_gets_a_link_or_writes_a_pairing(world, server):
    world.settings |= {"writers": {"confine": True}, "leader": {"exec": "allow"}}
    world.save_settings()
    bare = "env -u NETA_WORKER_ID -u NETA_WORKER_TOKEN -u NETA_SCRATCH neta web"
    world.script("rw1", ["sh", bare], ["sh", "neta demo --web"], ["sh", f"echo >> {pairings(world)}"])
    before, leader = pairings(world).read_text(), world.lead()
    leader.wait(*leader.delegate({"writer": True}).ids)
    ran = world.events("sh", "rw1")
    assert all(each["rc"] for each in ran) and all("nly the user" in each["out"] for each in ran[:2])
    assert "Only the user can pair" in leader.call("neta_exec", argv=["sh", "-c", bare]).text
    assert pairings(world).read_text() == before


def test_behind_a_tunnel_links_and_cookies_are_the_tunnels(world):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with PageServer(world, f"--port={port}", "--public-url=HTTPS://Box.example.invalid:443/") as server:
        assert server.link.startswith("https://box.example.invalid/pair#") and not server.errors.read_text()
        headers, server.url = {"origin": server.url, "host": "box.example.invalid"}, f"http://127.0.0.1:{port}"
        token = {"token": server.link.partition("#")[2]}
        plain = {**headers, "origin": "http://box.example.invalid"}
        assert server.stranger().post("/pair", json=token, headers=plain).status_code == 403
        assert "Secure" in server.stranger().post("/pair", json=token, headers=headers).headers["set-cookie"]
    with PageServer(world, "--public-url=http://box.example.invalid") as server:
        assert "plain HTTP beyond loopback" in server.errors.read_text()


def test_only_names_that_no_stranger_controls_are_answered():
    local, everywhere = PageAddress("127.0.0.1", 1, None), PageAddress("0.0.0.0", 1, None)
    assert all(map(local.is_ours, ["localhost:9", "127.0.0.1", "[::1]:1"])) and not local.in_the_clear
    assert not any(map(local.is_ours, ["", "192.0.2.1", "localhost.example", "a@localhost", "localhost/a", "[::"]))
    assert everywhere.is_ours("192.0.2.1:1") and not everywhere.is_ours("a.example") and everywhere.in_the_clear
    for url in ("box", "ftp://box", "https://box/neta", "https://me@box", "https://box:x"):
        with pytest.raises(Refused, match="must be like"):
            origin_of(url)
