"""Where neta keeps its files, and how it runs itself."""

import os
import sys
from pathlib import Path

from neta.base.errors import Refused


def neta_home() -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get("NETA_DIR") or "~/.neta")))


def own_command(*arguments: str, module: str = "neta") -> list[str]:
    """This installation, whatever PATH says. -P keeps a repository's own `neta` folder from being imported."""
    return [sys.executable, "-P", "-m", module, *arguments]


def current_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError as error:
        raise Refused("The current directory has been deleted. Change to one that exists.") from error
