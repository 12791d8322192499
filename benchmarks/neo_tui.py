"""CPU time of the full screen with a short and a long session. Run: python benchmarks/neo_tui.py"""

import os
import tempfile
import time
from pathlib import Path

import anyio

from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import Text
from neta.neo.base.messages import Assistant, User
from neta.neo.core.setup import Setup
from neta.neo.tui.app import Neo

REPLY = "Here is **the change**:\n\n```python\ndef add(a, b):\n    return a + b\n```\n\n- one\n- two\n"
REPEATS = 20


async def measure(folder, messages):
    async with open_conversation(Setup(folder, "chat")) as conversation:
        for number in range(messages // 2):
            conversation.session.add(User(f"question {number}"))
            conversation.session.add(Assistant(REPLY))
        started = time.process_time()
        async with (app := Neo(conversation)).run_test(size=(140, 40)) as pilot:
            while len(app.transcript.entries) < messages:
                await pilot.pause()
            await pilot.pause()
            figures = {"open": time.process_time() - started}
            steps = {
                "key": lambda: pilot.press("x"),
                "streamed piece": lambda: app.view.show(Text("word ")),
                "page up": lambda: pilot.press("pageup"),
            }
            for name, step in steps.items():
                started = time.process_time()
                for _ in range(REPEATS):
                    await step()
                    await pilot.pause()
                figures[name] = (time.process_time() - started) / REPEATS
    return ", ".join(f"{name} {seconds * 1000:.0f} ms" for name, seconds in figures.items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        anyio.run(measure, Path(home), 2)  # pays for the imports
        for size in (200, 5000):
            print(f"{size:>5} messages: {anyio.run(measure, Path(home), size)}")
