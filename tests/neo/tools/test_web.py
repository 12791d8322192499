import gzip
import os

import pytest

from fixtures.model import call
from fixtures.neo import Recorder
from neta.neo.tools.web import fetch
from neta.neo.tools.web.addresses import reach
from neta.neo.tools.web.readable import TAG_LIMIT, readable


@pytest.fixture
def fetched(turn):
    def run(*urls, **options):
        return turn(*(call("web_fetch", url=url) for url in urls), search_enabled=True, **options)

    return run


@pytest.mark.parametrize(
    ("kind", "addresses"),
    [
        ("public", "8.8.8.8 2606:4700::1111 ::ffff:8.8.8.8"),
        ("private", "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 224.0.0.1 ::1 :: fc00::1 fec0::1"),
        ("private", "::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1::"),
        ("link-local", "169.254.169.254 fe80::1%eth0 ::ffff:169.254.0.1 fd00:ec2::254"),
    ],
)
def test_an_address_is_judged_by_where_it_leads(kind, addresses):
    assert {reach([address]) for address in addresses.split()} == {kind}
    assert {reach(["8.8.4.4", address]) for address in addresses.split()} == {kind}


def test_the_web_is_offered_only_when_it_is_on(turn, talk):
    assert "web_fetch" not in turn().requests[0].tools and "--search" in talk("/search x").err


@pytest.mark.parametrize("mode", ["ask", "read-only"])
def test_a_local_address_is_not_contacted_without_approval_however_it_is_spelt(fetched, sites, mode):
    site = sites({"/": "inside"})
    played = fetched(
        *(f"http://{host}:{site.port}/" for host in ("127.0.0.1", "localhost", "2130706433")), permissions=mode
    )
    assert played.failed == [True] * 3 and len(played.watcher.asked) == 3 and not site.requests


def test_always_covers_one_host_and_a_redirect_to_another_asks_again(fetched, sites):
    inner = sites({"/": "inside"})
    outer = sites({"/": "outside", "/go": (302, {"location": inner.url}, "")})
    played = fetched(outer.url, f"{outer.url}/go", permissions="ask", watcher=Recorder("always", "no"))
    assert [action.title for action in played.watcher.asked] == [f"web_fetch {outer.url}", f"web_fetch {inner.url}"]
    assert played.failed == [False, True] and not inner.requests


@pytest.mark.parametrize("mode", ["ask", "auto"])
def test_a_public_page_needs_no_approval_but_its_redirect_inward_does(fetched, sites, monkeypatch, mode):
    inner = sites({"/": "inside"})
    outer = sites({"/": (301, {"location": inner.url}, "")})
    verdicts = iter(["public", "private"])
    monkeypatch.setattr(fetch, "reach", lambda addresses: next(verdicts))
    played = fetched(outer.url, permissions=mode)
    assert "needs approval" in played.results[0] and len(outer.requests) == 1 and not inner.requests


def test_auto_mode_still_asks_where_a_cloud_keeps_its_credentials(fetched, sites, monkeypatch):
    site = sites({"/": "token"})
    monkeypatch.setattr(fetch, "reach", lambda addresses: "link-local")
    assert fetched(site.url).failed == [True] and not site.requests


def test_auto_mode_approves_no_private_address_for_a_model_without_a_shell(fetched, sites, world):
    site = sites({"/": "inside"})
    world.sh(r"mkdir -p .neo/agents; printf -- '---\ntools: web_*\n---\nResearch.' > .neo/agents/web.md")
    assert fetched(site.url, setup={"profile": "web"}).failed == [True] and not site.requests


def test_a_request_goes_to_the_address_that_was_judged(fetched, sites, monkeypatch):
    site = sites({"/": "pinned"})

    async def once(url, required):
        return ["127.0.0.1"]

    monkeypatch.setattr(fetch, "_look_up", once)
    assert "pinned" in fetched(f"http://name.invalid:{site.port}/").results[0]
    assert site.requests[0].headers["host"] == f"name.invalid:{site.port}"


def test_a_proxy_is_given_the_name(fetched, sites):
    site = sites({})
    proxy = sites({f"http://localhost:{site.port}/a": "through"})
    os.environ |= {"http_proxy": proxy.url, "no_proxy": "127.0.0.1"}
    assert "through" in fetched(f"http://localhost:{site.port}/a").results[0]


def test_what_cannot_be_fetched_is_named(fetched, sites):
    site = sites(
        {
            "/loop": (302, {"location": "/loop"}, ""),
            "/file": (302, {"location": "file:///nothing"}, ""),
            "/bomb": (200, {"content-encoding": "gzip"}, gzip.compress(b"x" * 6_000_000)),
            "/zip": (200, {"content-type": "application/zip"}, b"PK\3\4\0\0\0\1"),
        }
    )
    played = fetched(*(site.url + path for path in ("/loop", "/file", "/bomb", "/zip", "/absent")), "ftp://x/")
    reasons = ["5 redirects", "not a web address", "over the limit", "not text", "HTTP 404", "not a web address"]
    assert all(played.failed) and all(map(str.__contains__, played.results, reasons)), played.results


def test_a_long_page_comes_in_parts_and_in_its_own_encoding(turn, sites):
    html = "<meta charset=shift_jis><p>日本語" + " word" * 6000 + " the end"
    url = sites({"/": (200, {"content-type": "text/html"}, html.encode("shift_jis"))}).url
    first, second = turn(
        call("web_fetch", url=url), call("web_fetch", url=url, offset=20_000), search_enabled=True
    ).results
    assert "日本語" in first and first.endswith("offset=20000.]") and second.endswith("the end")


def test_html_becomes_markdown_with_its_structure():
    html = """<title>T</title><style>p {}</style><h2>Use  <b>it</b></h2><script>x("<p>")</script>
    <ul><li><a href="b" title="t">A &amp; B</a><li><a href="#top">a_b</a> <img src="data:x" alt="two"></ul>
    <pre>if x:\n    y</pre><table><tr><td>1<td>2<tr><td>3<td>4</table>"""
    assert readable(html, "http://h/a/").split("\n\n") == [
        "T",
        "## Use **it**",
        "- [A & B](http://h/a/b)\n- a_b [image: two]",
        "```\nif x:\n    y\n```",
        "| 1 | 2 |\n| --- | --- |\n| 3 | 4 |",
    ]


def test_a_page_that_never_closes_its_tags_is_still_read():
    assert readable("<font>a" * 2000 + "<p>end", "http://h/").endswith("a\nend")


def test_a_page_with_too_many_tags_comes_whole_as_text_and_says_so():
    html = "<script>hidden()</script>" + "<font>a &amp; b" * TAG_LIMIT + '<a href="/next">end</a>'
    notice, *lines = readable(html, "http://h/").split("\n")
    assert "too dense" in notice and lines == ["a & b"] * TAG_LIMIT + ["end"]


def test_a_conversion_that_runs_out_of_time_gives_the_text(monkeypatch):
    monkeypatch.setattr("neta.neo.tools.web.readable.SECONDS", 0)
    notice, *lines = readable("<ol><li>one<li>two</ol>", "http://h/").split("\n")
    assert "too dense" in notice and lines == ["one", "two"]


def test_text_that_runs_out_of_time_too_says_that_the_rest_is_left_out(monkeypatch):
    monkeypatch.setattr("neta.neo.tools.web.readable.SECONDS", 0)
    _, first, *rest, last = readable("<p>one" * TAG_LIMIT + "<p>end", "http://h/").split("\n")
    assert first == "one" and "end" not in rest and "The rest is left out" in last


def test_a_search_serves_the_model_and_the_person(turn, talk, duckduckgo):
    result = turn(call("web_search", query="cron syntax"), search_enabled=True).results[0]
    assert "one title\nhttps://one.example/\nabout [b]one" in result and b"cron+syntax" in duckduckgo.requests[0].body
    assert "https://two.example/" in talk("/search cron", search_enabled=True).out
    duckduckgo.pages["/"] = (202, {}, "slow down")
    assert "limiting requests" in talk("/search cron", search_enabled=True).err
