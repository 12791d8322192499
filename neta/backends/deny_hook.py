"""A PreToolUse hook for agents that do not put every command to us: refuses the prefixes given as its arguments."""

import json
import os
import sys

from neta.confine.denylist import denied_prefix
from neta.confine.notes import note_refused_call


def main(prefixes: list[str]) -> int:
    command = json.loads(sys.stdin.buffer.read())["tool_input"]["command"]
    if prefix := denied_prefix(command, prefixes):
        note_refused_call(os.environ.get("NETA_SCRATCH"), command, f"`{prefix}` is denied to workers")
        print(f"Denied by neta: `{prefix}` is denied to workers. Say in your report that it is due.", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
