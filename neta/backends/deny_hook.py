"""A PreToolUse hook for agents that do not put every command to us: refuses the prefixes given as its arguments."""

import json
import sys

from neta.confine.denylist import denied_prefix


def main(prefixes: list[str]) -> int:
    command = json.loads(sys.stdin.buffer.read())["tool_input"]["command"]
    if prefix := denied_prefix(command, prefixes):
        print(f"Denied by neta: `{prefix}` is denied to workers. Say in your report that it is due.", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
