"""The one way to run git. Its commands run no hook, take no optional lock and never look above their own folder.

GitPython only starts them. Its objects read refs and the index by themselves, and know neither reftables nor SHA-256.
"""

import os
import shutil
import signal
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from neta.base.errors import Refused
from neta.base.text import encodable, one_line
from neta.repo.layout import find_layout

TIME_LIMIT = 600

# Left by a hook or a wrapper, each of these would turn git to another repository, or change what a path means.
REDIRECTING_VARIABLES = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_PREFIX", "GIT_CONFIG", "GIT_DIFF_OPTS", "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
)  # fmt: skip

_SETTINGS = (
    "core.hooksPath=/dev/null", "core.safecrlf=false", "core.quotePath=false", "gc.auto=0", "maintenance.auto=false",
    "submodule.recurse=false", "log.showSignature=false", "i18n.logOutputEncoding=UTF-8", "color.ui=false",
)  # fmt: skip

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}


class GitFailed(Refused):
    """Git itself said no; the message quotes it."""


@dataclass(frozen=True)
class Git:
    root: Path
    git_dir: Path
    common_dir: Path
    env: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = _SETTINGS
    output: Path | None = None  # a file to which the output is added, where it may be too large for memory
    input: Path | None = None  # and one that is read instead of stdin

    def using(self, **env: str) -> "Git":
        return replace(self, env={**self.env, **env})

    def configured(self, *settings: str) -> "Git":
        return replace(self, settings=(*self.settings, *settings))

    def appending_to(self, file: Path) -> "Git":
        return replace(self, output=file)

    def reading(self, file: Path) -> "Git":
        return replace(self, input=file)

    def run(self, *arguments: str, stdin: bytes = b"", ok: Collection[int] = (0,)) -> bytes:
        status, output, errors = self.attempt(*arguments, stdin=stdin)
        if status not in ok:
            said = one_line(errors, 600) or f"exit status {status}"
            raise GitFailed(f"`git {arguments[0]}` failed in {self.root}: {said} (mend that, then try again)")
        return output

    def text(self, *arguments: str, stdin: bytes = b"", ok: Collection[int] = (0,)) -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin, ok=ok)).removesuffix("\n")

    def records(self, *arguments: str, stdin: bytes = b"", ok: Collection[int] = (0,)) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.run(*arguments, stdin=stdin, ok=ok)).split("\0")[:-1]

    def attempt(self, *arguments: str, stdin: bytes = b"") -> tuple[int, bytes, str]:
        from git.cmd import Git as Command  # slow to import, and fails where git is missing

        # GitPython can add variables but not remove them, and runs in our own folder when the given one is gone.
        unset = [f"-u{name}" for name in REDIRECTING_VARIABLES if name in os.environ and name not in self.env]
        settings = [word for setting in self.settings for word in ("-c", setting)]
        argv = [*(["env", *unset] if unset else []), "git", "-C", str(self.root), *settings, *arguments]
        # Its own --output would not report a full disk.
        argv = ["/bin/sh", "-c", 'exec "$@" >> "$0"', str(self.output), *argv] if self.output else argv
        argv = ["/bin/sh", "-c", 'exec "$@" < "$0"', str(self.input), *argv] if self.input else argv
        env = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_CEILING_DIRECTORIES": str(self.root.parent)}
        # In a session of its own, git finishes what it began when our process group is interrupted.
        running = Command("/").execute(
            argv, istream=subprocess.PIPE, as_process=True, env=env | dict(self.env), start_new_session=True
        )
        process = running.proc
        assert process is not None
        try:
            output, errors = process.communicate(stdin, timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            raise GitFailed(
                f"`git {arguments[0]}` took over {TIME_LIMIT} s in {self.root}. Run `git status` there to see why."
            ) from None
        return process.returncode, output, errors.decode(errors="replace")

    def commit_of(self, name: str) -> str | None:
        return self.text("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", ok=(0, 1)) or None

    def branch(self) -> str | None:
        """None when HEAD is detached."""
        return self.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)).removeprefix("refs/heads/") or None

    def branches_with(self, commit: str) -> list[str]:
        return self.text("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads").split()

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", older, newer)[0] == 0

    def operation(self) -> str | None:
        """The git command that stopped half-way here, if any."""
        return next((name for file, name in _OPERATIONS.items() if os.path.exists(f"{self.git_dir}/{file}")), None)

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        """A commit that no branch has yet. It is signed if the user's are, which `commit-tree` alone would not do."""
        signed = self.text("config", "--type=bool", "commit.gpgSign", ok=(0, 1)) == "true"
        options = [*(["--gpg-sign"] if signed else []), *(["-p", parent] if parent else [])]
        return self.with_identity().text("commit-tree", *options, tree, stdin=encodable(message).encode())

    def with_identity(self) -> "Git":
        """Able to commit: as the user, or as neta where git knows no name."""
        if self.attempt("var", "GIT_COMMITTER_IDENT")[0] == 0:
            return self
        who = {"NAME": "neta", "EMAIL": "neta@localhost"}
        names = {f"GIT_{role}_{part}": who[part] for role in ("AUTHOR", "COMMITTER") for part in who}
        return replace(self, env={**names, **self.env})


def find_git(directory: Path) -> Git | None:
    """The repository around a folder; None outside one, or without git. A folder that is gone belongs to none."""
    layout = find_layout(directory)
    if not (layout.git_dir and layout.common_dir and directory.is_dir() and shutil.which("git")):
        return None
    return Git(layout.root, layout.git_dir, layout.common_dir)


def git_at(root: Path) -> Git | None:
    """The repository whose top is exactly this folder, and never one that encloses it."""
    git = find_git(root)
    return git if git and git.root == root.resolve() else None


def require_git(directory: Path) -> Git:
    if git := find_git(directory):
        return git
    if not shutil.which("git"):
        raise Refused("This needs git, which is not on PATH. Install git.")
    if not directory.is_dir():
        raise Refused(f"{directory} no longer exists. Put it back, then try again.")
    raise Refused(f"{directory} is not in a git repository. Run `git init` there and make a first commit.")
