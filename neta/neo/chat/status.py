"""The facts that a screen keeps in view."""

import os
import re
from pathlib import Path

from neta.base.text import count, one_line
from neta.neo.core.conversation import Conversation
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.providers.prices import total

KEYS = (
    ("Enter", "Send; during a turn, steer it"),
    ("Ctrl-J, Alt-Enter, \\ Enter", "Start a new line"),
    ("Tab", "Complete a command, an @file, a $skill or a path"),
    ("↑ ↓", "Earlier and later lines"),
    ("Ctrl-O", "Expand a command's output"),
    ("Esc", "Stop the turn; unsent lines come back"),
    ("Ctrl-C", "Stop the turn, or clear the line"),
    ("Ctrl-D", "Leave; the session is kept"),
)


def model(conversation: Conversation) -> str:
    config = conversation.config
    provider = PROVIDERS.get(config.provider or "")
    return one_line(config.model or (provider and provider.default_model) or "no model yet", 60)


def mode(conversation: Conversation) -> str:
    permissions = conversation.permissions
    return permissions.mode + " (locked)" * permissions.locked


def place(conversation: Conversation) -> str:
    root, own = conversation.workspace.root, Path.home()
    return one_line(os.path.join("~", root.relative_to(own)) if own in root.parents else str(root))


def context_share(conversation: Conversation) -> float:
    return min(1.0, conversation.context_used / conversation.context_size)


def spent(conversation: Conversation) -> str:
    """Empty while nothing is known."""
    requests = conversation.session.spent
    # A failed look-up of a price is slow, and a long session would repeat it thousands of times.
    if total(requests[-1:]).usd is not None and (usd := total(requests).usd) is not None:
        return f"${usd:.2f}"
    tokens = sum(request.usage.tokens for request in requests)
    return f"{tokens / 1000:,.1f}k tokens" if tokens >= 1000 else count(tokens, "token") * bool(tokens)


def without_login(address: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "•••@", address)
