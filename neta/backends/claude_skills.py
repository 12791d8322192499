"""Claude Code's hook for its Skill tool: refuses a skill that would run in a subagent."""

import glob
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from neta.base.files import decode
from neta.base.front_matter import front_matter


def _definitions(skill: str, directory: Path) -> Iterator[Path]:
    name = glob.escape(re.split("[:/]", skill)[-1])
    config = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    scoped = directory / skill.rpartition(":")[0]
    for folder in (config, *(folder / ".claude" for folder in (scoped, directory, *directory.parents))):
        yield from folder.glob(f"skills/{name}/SKILL.md")
        yield from folder.glob(f"commands/**/{name}.md")
    if ":" in skill:
        yield from config.glob(f"plugins/**/skills/{name}/SKILL.md")
        yield from config.glob(f"plugins/**/commands/{name}.md")


def _forks(definition: Path) -> bool:
    with definition.open("rb") as file:
        header, _ = front_matter(decode(file.read(1 << 16)))
    return header.get("context", "").lstrip("\"'").startswith("fork")


def main() -> int:
    call = json.load(sys.stdin)
    skill = str(call["tool_input"].get("skill", "")).lstrip("/")
    for definition in _definitions(skill, Path(call["cwd"])) if skill else ():
        if _forks(definition):
            print(
                f"This skill runs in a subagent, and those are off under neta. Read {definition}, then follow it "
                "yourself or, as the leader, delegate it to a worker.",
                file=sys.stderr,
            )
            return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
