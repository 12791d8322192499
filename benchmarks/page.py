"""Times the page in a real Chromium, with a real hub and scripted workers.

usage: python -m benchmarks.page
"""

import os
import shutil
import statistics
import time
from contextlib import closing, suppress

import psutil

from fixtures.browser import Visitor, chromium
from fixtures.page import PageServer
from fixtures.rig import World
from neta.store.store import Store

ROUNDS, EVENTS, SESSIONS, IDLE_SECONDS = 5, 20, 1000, 30
# When a text that matches is first in the document, and a frame with it has been drawn.
WATCH = """pattern => {
    window.seen = {};
    new MutationObserver(() => {
        for (const [text] of document.body.textContent.matchAll(new RegExp(pattern, "g"))) {
            if (text in seen) continue;
            seen[text] = null;
            requestAnimationFrame(() => setTimeout(() => (seen[text] = Date.now())));
        }
    }).observe(document.body, {subtree: true, childList: true, characterData: true});
}"""
# Milliseconds since the navigation began, once the page's script has run and a frame with that element has been drawn.
DRAWN = """async ([selector, click]) => {
    const frame = () => new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)));
    if (click) document.querySelector(click).click();
    do await frame(); while (!document.querySelector(selector));
    return performance.now();
}"""
LOADED = """async () => {
    while (document.getElementsByClassName("gap").length) await new Promise(later => setTimeout(later, 100));
    return performance.now();
}"""
SOURCE = "seq {} | sed 's/.*/def value_&(x): return str(x * &) + \"done\"  # line &/'"


def report(name, values, unit="ms"):
    spread = f"   worst {max(values):7.0f}" if len(values) > 1 else ""
    print(f"{name:44}{statistics.median(values):7.0f} {unit}{spread}", flush=True)


def cpu_ms(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total * 1000


def openings(name, page, url, selector, click=None):
    """The CPU is that of the server, its git and Chromium together. It depends less on what else the machine does."""
    times, used, processes = [], [], psutil.Process().children(recursive=True)
    for _ in range(ROUNDS):
        page.goto("/browsers")
        before = cpu_ms(processes)
        page.goto(url)
        times.append(page.evaluate(DRAWN, [selector, click]))
        used.append(cpu_ms(processes) - before)
    report(name, times)
    report("  CPU", used)


def store_sessions(world):
    leader = world.lead()
    leader.wait(*leader.delegate({}, {}, {"writer": True}).ids)
    leader.close()
    (model,) = (world.home / ".neta/sessions").iterdir()
    for number in range(SESSIONS - 1):
        (folder := model.with_name(f"{number:012x}")).mkdir()
        shutil.copy(model / "session.db", folder)
        with closing(Store.to_write(folder)) as store, store.editing_about() as about:
            about.id = folder.name


def delays(world, page, worker):
    page.evaluate(WATCH, r"event-\d+\.")
    world.open_gate(worker)
    page.wait_for_function(f"() => seen['event-{EVENTS - 1}.']")
    return [when - world.saw(name, worker)["t"] * 1000 for name, when in page.evaluate("seen").items()]


def events(world, leader, page, session):
    names = [f"event-{number}." for number in range(EVENTS)]
    steps = [step for name in names for step in (["sleep", 0.4], ["mark", name], ["say", f"{name}\n"])]
    for worker, screen, url in (("ro1", "its transcript", f"{session}/ro1"), ("ro2", "the inbox", "/")):
        world.script(worker, ["gate", worker], *steps, ["sleep", 0.5])
        leader.delegate({})
        world.saw(f"at:{worker}")
        page.goto(url)
        report(f"a worker's word, to {screen}", delays(world, page, worker))
        leader.wait(worker)


def long_things(world, leader, page, session):
    commit = "git add . && git commit -qm long"
    many = f"for n in $(seq 100); do {SOURCE.format('${n}00 ${n}99')} > part$n.py; done"
    world.script("rw3", ["sh", f"{SOURCE.format(10_000)} > long.py; {commit}"], ["say", "done"])
    world.script("rw4", ["sh", f"{many}; {commit}"], ["say", "done"])
    world.script("ro5", ["flood", 50_000, 60], ["tool", "echo last"])
    leader.wait(*leader.delegate(*[{"writer": True, "land": "hold"}] * 2, {}).ids)
    for worker, shape in (("rw3", "one file"), ("rw4", "100 files")):
        url = f"{session}/{worker}/change"
        openings(f"10,000 lines in {shape}, to a comment box", page, url, ".comment textarea:focus", ".line button")
        report("  to every line loaded", [page.evaluate(LOADED)])
        assert page.evaluate("document.querySelectorAll('.line').length") == 10_000
    openings("a 50,000-line transcript", page, f"{session}/ro5", ".calls")


def idle(server, page):
    page.goto("/")
    time.sleep(10)  # Chromium tidies up after the long pages
    renderers = [p for p in psutil.Process().children(recursive=True) if "--type=renderer" in " ".join(p.cmdline())]
    groups = {"the server": [psutil.Process(server.process.pid)], "Chromium's renderers": renderers}

    def used():
        return {name: cpu_ms(group) for name, group in groups.items()}

    before = used()
    time.sleep(IDLE_SECONDS)
    for name, after in used().items():
        report(f"CPU in {IDLE_SECONDS} idle seconds, {name}", [after - before[name]])


def measure(world, browser):
    store_sessions(world)
    started = time.perf_counter()
    with PageServer(world) as server:
        report(f"`neta web`, to its link, {SESSIONS} sessions", [(time.perf_counter() - started) * 1000])
        page = Visitor(browser, server).page
        openings("the inbox", page, "/", "#done .row")
        leader = world.lead()
        session = f"/s/{world.json('neta', 'status')['session']}"
        events(world, leader, page, session)
        long_things(world, leader, page, session)
        idle(server, page)
        leader.close()


if __name__ == "__main__":
    print("load average before:", os.getloadavg()[0])
    with closing(World()) as world, chromium() as browser:
        measure(world, browser)
    print("load average after:", os.getloadavg()[0])
