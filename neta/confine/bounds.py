"""What a confined writer may write and read. The kernel and the checks of the file tools go by the same rules."""

import json
import os
import sys
from collections.abc import Iterable
from typing import Literal, NamedTuple

Access = Literal["write", "read", "none"]

ADVICE = (
    "Do not look for a way round. If the task needs that, name the path with neta_blocked, or else in your report: "
    "only the user can allow it, by adding it to writers.writable in neta's settings."
)
BOUNDS_VARIABLE = "NETA_BOUNDS"  # names the file with the rules, for an agent that applies them itself
_FORMAT = 1


class Rule(NamedTuple):
    """Holds for a path and all beneath it, but for what has a rule of its own."""

    path: str
    access: Access
    # Landlock closes part of a folder only by forbidding new entries in it. A rule that is not firm is not worth that.
    firm: bool = True


class Bounds(NamedTuple):
    rules: tuple[Rule, ...]  # of real paths; outer ones come first

    @classmethod
    def of(cls, rules: Iterable[Rule]) -> "Bounds":
        """Of two rules for one path, the later wins. One that only protects never uncovers what is hidden."""
        by_path = {rule.path: rule for rule in (Rule("/", "read"), *rules)}
        hidden = [rule.path for rule in by_path.values() if rule.access == "none"]
        kept = (r for r in by_path.values() if r.access != "read" or not any(within(r.path, top) for top in hidden))
        return cls(tuple(sorted(kept)))

    @classmethod
    def load(cls, file: str) -> "Bounds":
        with open(file, "rb") as saved:
            return cls(tuple(Rule(*fields) for fields in json.load(saved)["rules"]))

    def saved(self) -> str:
        return json.dumps({"format": _FORMAT, "rules": self.rules})

    def access(self, real: str) -> Access:
        return next(rule.access for rule in reversed(self.rules) if within(real, rule.path))

    def forbids(self, path: str, writing: bool) -> bool:
        """`path` is absolute. Writing may replace a link or follow it, so both ends count."""
        target = os.path.realpath(path)
        if not writing:
            return self.access(target) == "none"
        folder, name = os.path.split(path)
        link = os.path.join(os.path.realpath(folder), name) if os.path.islink(path) else target
        return {self.access(target), self.access(link)} != {"write"}

    def hidden_in(self, folder: str) -> list[str]:
        real = os.path.realpath(folder)
        return [r.path for r in self.rules if r.access == "none" and within(r.path, real) and os.path.exists(r.path)]


def within(path: str, folder: str) -> bool:
    if sys.platform == "darwin":  # its disks ignore case
        path, folder = path.lower(), folder.lower()
    return path == folder or path.startswith(folder.rstrip("/") + "/")
