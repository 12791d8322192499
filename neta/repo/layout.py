"""Finds a repository's folders from its files alone, so that it is quick and works without git."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layout:
    root: Path  # the top of the working tree; outside a repository, the folder itself
    git_dir: Path | None = None
    common_dir: Path | None = None  # what a linked worktree shares with the main one

    @property
    def protected(self) -> list[Path]:
        """The folders that a reader must not change, with none inside another."""
        folders = dict.fromkeys(folder for folder in (self.root, self.common_dir, self.git_dir) if folder)
        return [folder for folder in folders if not any(other in folder.parents for other in folders)]


def find_layout(directory: Path) -> Layout:
    directory = directory.resolve()
    for folder in (directory, *directory.parents):
        git_dir = _pointed_at(folder / ".git", "gitdir:") or folder / ".git"
        if (git_dir / "HEAD").is_file():
            git_dir = git_dir.resolve()
            return Layout(folder, git_dir, _pointed_at(git_dir / "commondir") or git_dir)
    return Layout(directory)


def main_checkout(layout: Layout) -> Path | None:
    """Of a linked worktree that its repository knows as one."""
    if not (layout.git_dir and layout.common_dir and layout.common_dir.name == ".git"):
        return None
    known = layout.git_dir.parent.parent == layout.common_dir
    return (
        layout.common_dir.parent if known and _pointed_at(layout.git_dir / "gitdir") == layout.root / ".git" else None
    )


def _pointed_at(file: Path, prefix: str = "") -> Path | None:
    if not file.is_file():
        return None
    target = file.read_text(errors="surrogateescape").removeprefix(prefix).strip()
    return (file.parent / target).resolve()
