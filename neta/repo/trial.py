"""A throw-away copy of the working tree, in which a reader can build and test."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from neta.base.errors import Refused
from neta.repo.copying import Copier
from neta.repo.deleting import delete_folder
from neta.repo.git import Git, find_git, git_at
from neta.repo.layout import find_layout
from neta.repo.names import quoted
from neta.repo.reuse import Reuse

# Settings that say how to read the files. Remotes, hooks and paths stay behind.
_CARRIED_SETTINGS = r"^(user\.(name|email)|core\.(autocrlf|eol|filemode|symlinks|ignorecase|sparsecheckout.*))$"
_OWN_FILES = ("index", "sharedindex.*", "info/sparse-checkout")
_SHARED_FILES = ("shallow", "info/exclude", "info/attributes")


@dataclass
class Copy:
    root: Path
    cwd: Path  # the place in it that matches the folder which it was made from
    deserted: bool = False  # set by whoever knows that no process is left in it


@contextmanager
def throwaway_copy(
    directory: Path, copy: Sequence[str] = (), parent: Path | None = None, spare: Path | None = None
) -> Iterator[Copy]:
    """The tracked and untracked files, and the ignored paths in `copy`; outside a repository, the whole folder.

    It is made under `parent` (by default the temporary folder), and is gone from there afterwards. With `spare`, it
    starts from the copy that was left in that folder, and is left there itself if it is deserted.
    """
    directory = directory.resolve()
    source, git = find_layout(directory).root, find_git(directory)
    names, root = _new_root(source, parent)
    try:
        reuse = Reuse(spare, source, root) if spare and not spare.resolve().is_relative_to(source) else None
        if spare and reuse and not reuse.take():
            delete_folder(root.parent)
            names, root = _new_root(source, parent)
            reuse = Reuse(spare, source, root)
        root.mkdir(exist_ok=True)
        copier = Copier(source, root, reuse)
        extras = copier.matching(copy)
        if git:
            _copy_repository(git, copier)
        else:
            copier.copy_all(name for name in names if name != ".git")
        copier.copy_all(extras)
        copier.finish()
        made = Copy(root, root / directory.relative_to(source))
        made.cwd.mkdir(parents=True, exist_ok=True)
        yield made
        if reuse and made.deserted:
            reuse.leave()
    finally:
        delete_folder(root.parent)


def _new_root(source: Path, parent: Path | None) -> tuple[list[str], Path]:
    """What the source holds, and the place for its copy, in a new folder."""
    try:
        names = os.listdir(source)
        return names, Path(tempfile.mkdtemp(prefix="neta-try-", dir=parent)).resolve() / (source.name or "root")
    except OSError as error:
        raise Refused(f"Cannot make a copy of {source}: {error}. Check that folder, and TMPDIR.") from error


def _copy_repository(git: Git, copier: Copier) -> None:
    top = git.root.relative_to(copier.source)
    _borrow_history(git, copier.target / top)
    paths, prefix, holder = [], f"{top}/" if top.parts else "", f"{copier.target.parent}/"
    for name in dict.fromkeys(git.records("ls-files", "-z", "--cached", "--others", "--exclude-standard")):
        if copier.claim(prefix + name):
            continue
        file = f"{git.root}/{name.removesuffix('/')}"
        if file.startswith(holder):
            continue
        if os.path.lexists(f"{file}/.git") and not os.path.islink(file) and (inner := git_at(Path(file))):
            _copy_repository(inner, copier)
        else:
            paths.append(file.removeprefix(f"{copier.source}/"))
    copier.copy_all(paths)


def _borrow_history(git: Git, root: Path) -> None:
    """A repository of its own, with the same HEAD, index and refs, that reads the original's objects in place."""
    root.mkdir(parents=True, exist_ok=True)
    git_dir = root / ".git"
    own = Git(root, git_dir, git_dir)
    hashing = git.text("rev-parse", "--show-object-format")
    own.using(GIT_DEFAULT_REF_FORMAT="files").run("init", "--quiet", "--template=", f"--object-format={hashing}")
    (git_dir / "info").mkdir()
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(quoted(f"{git.common_dir}/objects") + "\n"))
    for folder, patterns in ((git.git_dir, _OWN_FILES), (git.common_dir, _SHARED_FILES)):
        for file in (file for pattern in patterns for file in folder.glob(pattern)):
            shutil.copy2(file, git_dir / file.relative_to(folder))
    refs = git.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
    (git_dir / "packed-refs").write_bytes(refs)
    branch = git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
    (git_dir / "HEAD").write_bytes(os.fsencode(f"ref: {branch}\n" if branch else f"{git.commit_of('HEAD')}\n"))
    for setting in git.records("config", "-z", "--local", "--get-regexp", _CARRIED_SETTINGS, ok=(0, 1)):
        name, newline, value = setting.partition("\n")
        own.run("config", name, value if newline else "true")
