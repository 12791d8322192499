"""Where a project's and a user's files are looked for."""

import os
from pathlib import Path

from neta.base.errors import Refused


def project_folders(directory: Path, root: Path) -> list[Path]:
    """From `directory` up to the repository's root, nearest first."""
    return [folder for folder in (directory, *directory.parents) if folder == root or root in folder.parents]


def entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Refused(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from error


def file_in(folder: Path, name: str) -> Path | None:
    """The file of that name in any letter case, as a case-blind disk would find it."""
    if os.path.lexists(folder / name):
        return folder / name
    return next((path for path in entries(folder) if path.name.lower() == name.lower()), None)
