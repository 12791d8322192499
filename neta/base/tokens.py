"""Keeps the forge's tokens from the agents of a session that reads the forge's text, while its host can use them."""

import os
from collections.abc import Mapping

_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
WITHHELD = {f"NETA_HOST_{name}": name for name in _TOKENS}  # no agent is given these


def withhold_tokens() -> None:
    for kept, name in WITHHELD.items():
        if name in os.environ:
            os.environ[kept] = os.environ.pop(name)


def with_tokens(env: Mapping[str, str]) -> dict[str, str]:
    return {WITHHELD.get(name, name): value for name, value in env.items()}
