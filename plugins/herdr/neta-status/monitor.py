"""Shows neta's live sessions and their workers. It reads only `--json` output, so any Python 3.8+ can run it.

usage: python3 monitor.py [--once]      NETA_BIN names the neta command, if that is not on PATH.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import unicodedata

REFRESH_SECONDS = 2
ANSWER_SECONDS = 20
MARKS = {"blocked": "?", "running": "●"}


class Unavailable(Exception):
    pass


def neta(*arguments):
    command = os.environ.get("NETA_BIN") or shutil.which("neta") or os.path.expanduser("~/.local/bin/neta")
    try:
        done = subprocess.run(
            [command, *arguments, "--json"], stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS
        )
    except OSError as error:
        raise Unavailable("neta was not found. Install it, or set NETA_BIN to its path.") from error
    except subprocess.TimeoutExpired as error:
        raise Unavailable(f"neta did not answer within {ANSWER_SECONDS} s.") from error
    try:
        return json.loads(done.stdout)
    except ValueError as error:
        raise Unavailable(done.stderr.decode(errors="replace").strip() or "neta printed no JSON.") from error


def session_lines(session):
    yield f"{session['id']}  led by {session['leader'] or 'an MCP host'}"
    yield f"  {session['directory']}"
    try:
        status = neta("status", "--session", session["id"])
    except Unavailable as error:
        yield f"  {error}"
        return
    yield "  " + (", ".join(f"{number} {state}" for state, number in status["counts"].items()) or "no workers yet")
    for worker in sorted(status["workers"], key=lambda worker: worker["state"] != "blocked"):
        name = " ".join(filter(None, [worker["id"], worker["name"]]))
        detail = worker["reason"] or worker["progress"] or worker["task"]
        yield f"  {MARKS.get(worker['state'], '·')} {name} {worker['state']}: {detail[:400]}"


def report():
    try:
        sessions = neta("sessions")["sessions"]
    except Unavailable as error:
        return [str(error)]
    return [line for session in sessions for line in (*session_lines(session), "")][:-1] or ["No live neta session."]


def harmless(line):
    """Workers wrote some of this, and must not drive the terminal."""
    return "".join(" " if unicodedata.category(character)[0] == "C" else character for character in line)


def main():
    sys.stdout.reconfigure(errors="replace")
    if "--once" in sys.argv[1:] or not sys.stdout.isatty():
        print("\n".join(map(harmless, report())))
        return
    print("\x1b[?1049h\x1b[?7l\x1b[?25l", end="")
    try:
        while True:
            lines, height = report(), shutil.get_terminal_size().lines
            if len(lines) > height:
                lines = [*lines[: height - 1], f"… {len(lines) - height + 1} more lines"]
            print("\x1b[H" + "\n".join(f"\x1b[2K{harmless(line)}" for line in lines) + "\x1b[J", end="", flush=True)
            time.sleep(REFRESH_SECONDS)
    except KeyboardInterrupt:
        pass
    finally:
        print("\x1b[?25h\x1b[?7h\x1b[?1049l", end="")


if __name__ == "__main__":
    main()
