"""How a worker is named on a tab."""

from typing import NamedTuple

from neta.base.text import one_line

ASKING = "asking"  # shown for a running worker that waits for the person's permission
MARKS = {ASKING: "?", "done": "✓", "failed": "✗", "killed": "⊘", "interrupted": "⊘", "blocked": "?"}
NAME_LIMIT = 20


class Label(NamedTuple):
    id: str
    name: str
    state: str
    ended_at: float = 0

    @property
    def title(self) -> str:
        return " ".join(filter(None, [MARKS.get(self.state), self.id, one_line(self.name, NAME_LIMIT)]))
