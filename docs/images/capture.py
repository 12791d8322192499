"""Takes watch.png from the real `neta watch`, with scripted workers: python -m docs.images.capture"""

import subprocess
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from fixtures.rig import World, until
from fixtures.terminal import Terminal

BACKGROUND, FOREGROUND = (24, 26, 32), (220, 223, 228)
COLOURS = [(40, 44, 52), (224, 108, 117), (152, 195, 121), (229, 192, 123), (97, 175, 239), (198, 120, 221)]
THEME = TerminalTheme(BACKGROUND, FOREGROUND, [*COLOURS, (86, 182, 194), FOREGROUND])
WIDTH, HEIGHT, MARGIN = 9, 18, 10


def font(bold):
    pattern = "DejaVu Sans Mono" + (":bold" if bold else "")
    return ImageFont.truetype(subprocess.check_output(["fc-match", "-f", "%{file}", pattern], text=True), 15)


def picture(screen, path):
    columns, lines = map(int, screen.tmux("display", "-p", "#{pane_width} #{pane_height}").split())
    image = Image.new("RGB", (columns * WIDTH + 2 * MARGIN, lines * HEIGHT + 2 * MARGIN), BACKGROUND)
    pen, fonts, console = ImageDraw.Draw(image), {bold: font(bold) for bold in (False, True)}, Console()
    for row, line in enumerate(Text.from_ansi(screen.tmux("capture-pane", "-p", "-e", "-N")).split()):
        x, y = MARGIN, MARGIN + row * HEIGHT
        for place, character in enumerate(line.plain):
            style = line.get_style_at_offset(console, place)
            ink = style.color.get_truecolor(THEME) if style.color else FOREGROUND
            if style.bgcolor:
                pen.rectangle((x, y, x + WIDTH, y + HEIGHT), tuple(style.bgcolor.get_truecolor(THEME, False)))
            ink = tuple(int(part * 0.62) if style.dim else part for part in ink)
            pen.text((x, y), character, ink, fonts[bool(style.bold)])
            x += WIDTH * cell_len(character)
    image.quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def spent(usd):
    return ["update", {"sessionUpdate": "usage_update", "used": 9, "size": 99, "cost": {"amount": usd}}]


def tool(number, **call):
    return ["update", {"sessionUpdate": "tool_call", "toolCallId": f"t{number}", "status": "completed", **call}]


def stage_team(world):
    steps = [("Reproduce the double charge", "completed"), ("Reuse the key", "in_progress"), ("Run tests", "pending")]
    before = "def charge(order):\n    key = uuid4()\n    return gateway.post(order, key)"
    change = {"type": "diff", "path": "pay.py", "oldText": before, "newText": before.replace("uuid4()", "order.id")}
    output = {"type": "content", "content": {"type": "text", "text": "14 passed in 0.8s"}}
    world.script("ro1", spent(0.04), ["sleep", 2], ["say", "Retries are in pay.py and jobs.py."])
    world.script(
        "rw2",
        ["update", {"sessionUpdate": "plan", "entries": [{"content": c, "status": s} for c, s in steps]}],
        ["say", "Each retry makes a new idempotency key, so the gateway takes it for a new order and charges again."],
        tool(1, title="Edit pay.py", kind="edit", content=[change]),
        tool(2, title="pytest", kind="execute", rawInput={"command": "pytest tests/pay"}, content=[output]),
        spent(0.31),
        ["gate", "never"],
    )
    question = "Refund the 212 orders that were charged twice, or only list them for support?"
    world.script("ro4", spent(0.12), ["sh", f"neta blocked '{question}'"], ["gate", "never"])
    world.script("ro5", ["say", "Reading the webhook's handler"], spent(0.07), ["gate", "never"])
    leader = world.lead()
    leader.delegate(
        {"name": "map-retries", "tier": "apprentice", "task": "Find every retry of a payment."},
        {"name": "fix-charge", "writer": True, "task": "A retried payment is charged twice. Fix it, with a test."},
        {"name": "changelog", "writer": True, "tier": "journeyman", "task": "Describe the fix for users."},
        {"name": "audit", "task": "Count the orders affected."},
        {"name": "webhooks", "role": "reviewer", "task": "Check webhooks for the same fault."},
    )
    for worker in ("ro1", "ro4"):
        leader.wait(worker)
    return leader


if __name__ == "__main__":
    world = World(repo="home/shop")
    try:
        leader = stage_team(world)
        screen = Terminal(world, "neta watch")
        screen.tmux("resize-window", "-x", "88", "-y", "13")
        until(lambda: "Writer slot" in screen.text().splitlines()[12], "the screen")
        picture(screen, Path(__file__).with_name("watch.png"))
    finally:
        world.close()
