"""`neta demo --web`: the page, over a scripted team that goes on until it is ended."""

import json
import signal
import subprocess
import sys
from contextlib import suppress

from neta.base.errors import Refused
from neta.base.home import own_command
from neta.demo import shop
from neta.demo.scene import Scene, scene
from neta.web.pairing import refuse_agents

INTRODUCTION = """\
This is a demo. The model is SCRIPTED: its words were written in advance, its prices are made up, and no account or
network is used. The rest is real: the hub, the Neo processes, the checks and the commits, in scratch repositories.

In the page: answer the question. Review the held change, press a line's number to comment, and send that. See what
changed, and land it. Then start a task of your own. Ctrl-C ends the demo, and removes all of it.
"""
NOTICE = "A demo: the model is scripted, the rest is real."
_PRICES = {"prices": {"scripted": {"input": 3, "output": 15}}}


def run_page_demo(web_options: list[str]) -> int:
    refuse_agents()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with scene(shop.shop_step, {"writers": {"ask": [shop.PUBLISH]}}, dict(_PRICES)) as stage:
        print(INTRODUCTION, file=sys.stderr, flush=True)
        busy = stage.repository("teashop", shop.FILES, "Sell tea")
        free = stage.repository("sandbox", {"README.md": "A repository for a task of your own.\n"}, "Begin")
        argv = own_command("web", "--notice", NOTICE, *web_options)
        server = subprocess.Popen(argv, cwd=free, env=stage.env, stdin=subprocess.DEVNULL)
        try:
            _neta(stage, "start", shop.TASK, "--hold", directory=str(busy))
            return server.wait()
        except KeyboardInterrupt:
            return 0
        finally:
            for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(ending, signal.SIG_IGN)
            server.terminate()
            server.wait()
            for session in json.loads(_neta(stage, "sessions", "--json"))["sessions"]:
                with suppress(Refused):  # it has just ended by itself
                    _neta(stage, "stop", session["id"])


def _neta(stage: Scene, *arguments: str, directory: str = "/") -> str:
    argv = own_command(*arguments)
    done = subprocess.run(argv, cwd=directory, env=stage.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"In the demo, `neta {arguments[0]}` failed. {done.stderr.strip().removeprefix('neta: ')}")
    return done.stdout
