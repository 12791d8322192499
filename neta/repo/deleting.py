"""Deletes what a build has left. No link is followed."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def delete_folder(holder: Path) -> None:
    """As much of it as can be."""
    shutil.rmtree(holder, ignore_errors=True)
    # Some builds leave folders that their owner may not write.
    for folder, inner, _ in os.walk(holder) if not holder.is_symlink() else ():
        for path in (os.path.join(folder, name) for name in inner):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(holder, ignore_errors=True)


def delete_path(path: str) -> None:
    """All of it, or else an OSError."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    os.chmod(path, 0o700)
    delete_folder(Path(path))
    if os.path.lexists(path):
        os.rmdir(path)
