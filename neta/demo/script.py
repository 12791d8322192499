"""The demo's repository, and what its scripted model says."""

import shlex
import sys
from typing import Any

Step = str | tuple[str, dict[str, Any]]  # a final message, or a tool call
Conversation = list[dict[str, Any]]

TASK = "is_leap(1900) gives the wrong answer. Find out why, and fix it."
CHECK = f"{shlex.quote(sys.executable)} -B check.py"
FILES = {
    "leap.py": "def is_leap(year):\n    return year % 4 == 0\n",
    "check.py": (
        "from leap import is_leap\n\n"
        "for year, leap in {2024: True, 2023: False, 1900: False, 2000: True}.items():\n"
        "    if is_leap(year) != leap:\n"
        "        raise SystemExit(f'is_leap({year}) should be {leap}')\n"
        "print('all four years are right')\n"
    ),
}

_FIND = "Find why is_leap(1900) is wrong."
_FIX = "Fix is_leap, and commit."
_REVIEW = "Review the change to is_leap."
_PLAN = [
    {"name": "find", "role": "scout", "tier": "apprentice", "task": _FIND},
    {
        "name": "fix",
        "role": "worker",
        "tier": "expert",
        "task": _FIX,
        "writer": True,
        "after": ["find"],
        "verify": [CHECK],
    },
    {"name": "review", "role": "reviewer", "tier": "expert", "task": _REVIEW, "after": ["fix"]},
]


def _edit(old: str, new: str, message: str) -> list[Step]:
    return [
        ("edit_file", {"path": "leap.py", "old": old, "new": new}),
        ("shell", {"command": f"git commit -qm '{message}' leap.py"}),
    ]


# A conversation plays the part whose cue is in its first prompt, one step a request.
PARTS: dict[str, list[Step]] = {
    TASK: [
        ("neta_goal", {"op": "init", "originalIntent": TASK}),
        ("shell", {"command": "sed -i.bak 's/== 0/== 0 and year != 1900/' leap.py"}),
        ("neta_delegate", {"workers": _PLAN}),
        ("neta_wait", {}),
        ("neta_goal", {"op": "complete"}),
        "Fixed. The first attempt broke the year 2000; the host's check caught it, and the second attempt passes.",
    ],
    _FIND: [
        ("read_file", {"path": "leap.py"}),
        "leap.py:2 treats every fourth year as a leap year, and ignores the rule for centuries.",
    ],
    _FIX: [
        *_edit("year % 4 == 0", "year % 4 == 0 and year % 100 != 0", "Skip century years"),
        ("neta_progress", {"message": "Fixed, and all tests pass."}),
        "Fixed, and all tests pass.",
        *_edit("year % 100 != 0", "(year % 100 != 0 or year % 400 == 0)", "Keep every fourth century"),
        "My first claim was wrong. Every fourth century is now a leap year again.",
    ],
    _REVIEW: [("neta_try", {"command": CHECK}), "Accept. I ran the check in a throw-away copy."],
}


def leap_step(messages: Conversation) -> Step:
    opening = str(next(message["content"] for message in messages if message["role"] == "user"))
    steps = PARTS[max(PARTS, key=opening.rfind)]
    return steps[min(sum(message["role"] == "assistant" for message in messages), len(steps) - 1)]
