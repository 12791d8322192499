"""The `neo` program. Whatever a command does not need is never imported."""

import gc
import os
import sys


def main() -> None:
    # Collections during the imports find nothing. With fewer still, old request bodies would pile up.
    gc.set_threshold(10_000)
    from neta.base.errors import Refused
    from neta.base.text import plain
    from neta.neo.cli.command import command

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        command(prog_name="neo")
    except Refused as error:
        sys.exit(f"neo: {plain(str(error))}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
