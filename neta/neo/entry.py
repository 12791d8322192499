"""The `neo` program. Whatever a command does not need is never imported."""

import gc
import os
import sys


def main() -> None:
    gc.disable()  # collections during the imports find nothing; `cli/running.py` turns them on again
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
