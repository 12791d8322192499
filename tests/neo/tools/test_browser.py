import os
import re
import subprocess
import threading

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from fixtures.model import call
from fixtures.needs import needs
from fixtures.neo import Recorder, configure
from fixtures.rig import until
from neta.base.errors import Refused
from neta.confine.processes import open_processes
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import Unattended
from neta.neo.config.model import Browser, Config
from neta.neo.core.setup import Setup
from neta.neo.tools.browser.launch import Chromium

FORM = """<title>Form</title><h1>Order</h1><form action=/done>
<label>Name <input name=name value=old></label> <label>Size <select name=size><option>S<option>L</select></label>
<label><input type=checkbox name=gift>Gift</label> <input type=date name=day aria-label=Day>
<div style="height:3000px"></div><button>Send</button></form>"""
LIST = """<ul id=list></ul><p id=log></p><script>
function draw(items) {
  list.innerHTML = items.map(item => `<li>${item} <button onclick="log.append('${item} ')">Delete</button>`).join("");
}
draw(["apple", "pear", "twin", "twin"])</script>"""


@pytest.fixture(scope="module")
def chromium():
    needs("chromium")
    started = Chromium(Config(browser=Browser(headless=True)))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(open_processes()) as processes:
        portal.call(started.start, processes)
        yield portal.call(started.address)
        portal.call(started.end)


@pytest.fixture
async def do(chromium, inside, models):
    """Runs one action of the tool. `do.ref` finds an element in a fresh snapshot."""
    configure(inside, models({}), browser={"enabled": True, "discovery_url": chromium, "default_timeout_ms": 60_000})
    async with open_conversation(Setup(inside.repo)) as conversation:

        async def act(action, **arguments):
            prepared = conversation.tools.get("browser").prepare(
                {"action": action, **arguments}, conversation.tool_context(Unattended())
            )
            return (await prepared.run()).text

        async def ref(pattern):
            return re.search(pattern + r".*?\[ref=(e\d+)\]", await act("snapshot"), re.DOTALL)[1]

        act.ref, act.settings = ref, conversation.config.browser
        yield act


@pytest.mark.anyio
async def test_a_form_is_filled_in_and_sent_by_reference(do, sites):
    site = sites({"/": FORM, "/done": "<title>Thanks</title>"})
    await do("navigate", url=site.url.removeprefix("http://"))
    assert '- heading "Order"' in await do("snapshot")
    await do("fill", ref=await do.ref('textbox "Name'), text="Zoë")
    await do("type", ref=await do.ref('textbox "Name'), text=" B")
    await do("fill", ref=await do.ref('combobox "Size'), text="L")
    await do("fill", ref=await do.ref('"Day"'), text="2026-01-02")
    await do("click", ref=await do.ref('checkbox "Gift'))
    assert "[checked]" in await do("snapshot")
    assert "Thanks" in await do("click", ref=await do.ref('button "Send"'))
    assert "/done?name=Zo%C3%AB+B&size=L&gift=on&day=2026-01-02" in [request.path for request in site.requests]
    assert "Form" in await do("back")


@pytest.mark.anyio
async def test_coordinates_text_and_keys_work_without_references(do, sites):
    page = "<form action=/found><input name=q style='position:fixed;left:0;top:0;width:200px;height:50px'></form>"
    await do("navigate", url=sites({"/": page}).url)
    with pytest.raises(Refused, match="focus"):
        await do("type", text="lost")
    await do("click", x=20, y=20)
    await do("type", text="cats")
    assert "/found?q=cats" in await do("press", text="enter")


@pytest.mark.anyio
async def test_a_stale_reference_finds_its_own_row_after_a_redraw_or_a_reload(do, sites):
    url = sites({"/": LIST}).url
    await do("navigate", url=url)
    pear = await do.ref("pear")
    await do("evaluate", text="draw(['pear', 'fig', 'apple'])")
    assert "was stale" in await do("click", ref=pear) and await do("evaluate", text="log.innerText") == '"pear"'
    await do("navigate", url=url)
    assert "was stale" in await do("click", ref=pear) and await do("evaluate", text="log.innerText") == '"pear"'


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("row", "change"),
    [
        ("pear", "draw(['apple'])"),
        ("pear", "draw(['pear', 'pear'])"),
        ("twin", "draw(['twin'])"),
        ("pear", "list.children[1].firstChild.data = 'plum '"),
        ("pear", "history.pushState(0, '', '/other'); draw(['pear'])"),
    ],
)
async def test_a_stale_reference_is_never_guessed_at(do, sites, row, change):
    await do("navigate", url=sites({"/": LIST}).url)
    ref = await do.ref(row)
    await do("evaluate", text=change)
    with pytest.raises(Refused, match=r"(?s)is stale.*The page now.*ref="):
        await do("click", ref=ref)
    assert await do("evaluate", text="log.innerText") == '""'


@pytest.mark.anyio
async def test_frames_shadow_roots_and_dialogs_are_within_reach(do, sites):
    page = """<div style="height:99px"></div><iframe src=/inner></iframe><div id=host></div><script>
    host.attachShadow({mode: "open"}).innerHTML =
    `<button onclick="document.title = confirm('Sure?')">Ask</button>`</script>"""
    await do(
        "navigate", url=sites({"/": page, "/inner": "<button onclick=\"top.document.title = 'hit'\">In</button>"}).url
    )
    assert "page is hit" in await do("click", ref=await do.ref('"In"'))
    refused = await do("click", ref=await do.ref('"Ask"'))
    assert "'Sure?' and was dismissed" in refused and "page is false" in refused
    assert "page is true" in await do("click", ref=await do.ref('"Ask"'), accept=True)


@pytest.mark.anyio
async def test_what_cannot_be_done_is_named_and_the_tab_stays_usable(do, sites, world):
    page = "<button disabled>Off</button><button>Under</button><div style='position:fixed;inset:0'>Cookies</div>"
    await do("navigate", url=sites({"/": page}).url)
    for action, arguments, said in [
        ("click", {"ref": await do.ref('"Off"')}, "disabled"),
        ("click", {"ref": await do.ref('"Under"')}, "covered by <div> Cookies"),
        ("fill", {"ref": await do.ref('"Under"'), "text": "x"}, "takes no text"),
        ("click", {"ref": "e999"}, "no element"),
        ("evaluate", {"text": "nothing.here"}, "ReferenceError"),
        ("navigate", {"url": f"file://{world.home}/.gitconfig"}, "outside the workspace"),
        ("navigate", {"url": "javascript:alert(1)"}, "not javascript"),
        ("screenshot", {"path": "../a.png"}, "outside the workspace"),
        ("screenshot", {"path": "README.md"}, "left alone"),
        ("navigate", {"url": f"file://{world.repo}/absent.html"}, "did not load"),
    ]:
        with pytest.raises(Refused, match=said):
            await do(action, **arguments)
    do.settings.default_timeout_ms = 300
    for action, text in (("wait", "never shown"), ("evaluate", "while (true);")):
        with pytest.raises(Refused):
            await do(action, text=text)
    do.settings.default_timeout_ms = 60_000
    assert await do("evaluate", text="Promise.resolve({big: 'x'.repeat(2e6).length})") == '{"big": 2000000}'


@pytest.mark.anyio
async def test_opening_waits_for_the_load_and_tabs_can_be_chosen_and_closed(do, sites):
    release = threading.Event()
    site = sites(
        {"/": "<title>Slow</title><img src=/slow>", "/slow": lambda: release.wait(60) and "", "/b": "<title>B</title>"}
    )
    threading.Thread(target=lambda: (until(lambda: len(site.requests) > 1, "the image", 60), release.set())).start()
    await do("open", url=site.url)
    assert await do("evaluate", text="document.readyState") == '"complete"'
    await do("open", url=f"{site.url}/b")
    slow = re.search(r"(\w+)  Slow", await do("tabs"))[1]
    assert "page is Slow" in await do("activate", tab=slow.lower()) and f"* {slow}" in await do("tabs")
    await do("close")
    assert slow not in await do("tabs") and await do("evaluate", text="1 + 1") == "2"


def test_the_slash_command_drives_one_given_tab_and_leaves_the_browser_running(talk, chromium, sites, world):
    tab = httpx.put(f"{chromium}/json/new", trust_env=False).json()
    lines = ["", f"navigate {sites({'/': FORM}).url}", "click 5, 5", "eval document.title", "screenshot art/a b.png"]
    said = talk(
        *(f"/browser {line}" for line in lines), browser={"enabled": True, "cdp_url": tab["webSocketDebuggerUrl"]}
    )
    assert "not started by Neo" in said.out and '"Form"' in said.out and not said.err
    assert (world.repo / "art/a b.png").read_bytes().startswith(b"\x89PNG")
    assert {one["id"]: one["title"] for one in httpx.get(f"{chromium}/json/list", trust_env=False).json()}[
        tab["id"]
    ] == "Form"


def test_the_model_looks_unasked_but_acts_only_with_approval(turn, chromium):
    steps = (call("browser", action="screenshot"), call("browser", action="evaluate", text="1"))
    played = turn(
        *steps, permissions="ask", watcher=Recorder("no"), browser={"enabled": True, "discovery_url": chromium}
    )
    assert played.failed == [False, True] and "data:image/png" in str(played.requests[-1].body)


def test_a_browser_that_is_off_absent_or_silent_names_the_cure(talk, sites):
    assert "--cdp" in talk("/browser tabs").err
    assert "browser.executable" in talk("/browser start", browser={"enabled": True, "executable": "no-such"}).err
    assert "/browser start" in talk("/browser", browser={"enabled": True, "discovery_url": sites({}).url}).err


@pytest.mark.parametrize("ending", ["leaves", "is killed"])
def test_neo_starts_a_browser_itself_which_ends_when_neo_does(world, models, sites, ending):
    needs("chromium")
    configure(world, models({}), browser={"default_timeout_ms": 60_000})
    pipe = subprocess.PIPE
    with subprocess.Popen([world.which("neo"), "--cdp"], env=world.env, cwd=world.repo, stdin=pipe, stdout=pipe) as neo:
        os.write(neo.stdin.fileno(), f"/browser open {sites({'/': FORM}).url}\n".encode())
        assert b"The page is Form" in neo.stdout.readline()
        [profile] = (world.root / "tmp").glob("neo-browser-*")
        neo.kill() if ending == "is killed" else neo.stdin.close()
    until(lambda: not world.run("pgrep", "-f", str(profile)).stdout, "the browser ending", 60)
    assert ending == "is killed" or not profile.exists()


@pytest.mark.anyio
async def test_the_consoles_errors_come_once_with_the_next_result(do, sites):
    page = """<img src=/absent.png><button onclick="missing()">Go</button>
    <script>console.log("chatter"); for (const _ of "ab") console.error("bad", {code: 7})</script>"""
    loaded = await do("navigate", url=sites({"/": page}).url)
    assert "(2 times): bad {code: 7}" in loaded and "absent.png" in loaded and not re.search("chatter|favicon", loaded)
    clicked = await do("click", ref=await do.ref('button "Go"'))
    assert "ReferenceError: missing" in clicked and "bad" not in clicked
    with pytest.raises(Refused, match="Console error: the cause"):
        await do("evaluate", text="console.error('the cause'); null.x")
