"""A place's copy of a repository's history, which its workers share. Nothing is checked out in it."""

import shutil
from collections.abc import Mapping, Sequence

from neta.base.errors import Refused
from neta.base.files import private_folder, write_private
from neta.base.locks import locked
from neta.places.far.folder import far_home
from neta.repo import transfer
from neta.repo.git import Git, git_at

_RECEIVED = "refs/neta/received/"


def open_repository(name: str, object_format: str, settings: Mapping[str, str], ignore_rules: str) -> Git:
    if not shutil.which("git"):
        raise Refused("git is not on the PATH. Install it.")
    root = far_home() / ".repositories" / name
    stamp, wanted = root / ".git/neta-settings", ascii([sorted(settings.items()), ignore_rules])
    with locked(root.with_name(f".{name}.lock")):
        if not (stamp.exists() and stamp.read_text() == wanted):
            git = Git(private_folder(root), root / ".git", root / ".git")
            git.run("init", "--quiet", f"--object-format={object_format}")
            git.run("symbolic-ref", "HEAD", "refs/heads/neta/none")  # so that any branch of the user's can be here
            for key, value in settings.items():
                git.run("config", "--", key, value)
            write_private(root / ".git/info/exclude", ignore_rules)
            write_private(stamp, wanted)
    if found := git_at(root):
        return found
    raise Refused(f"{root} is no longer a git repository. Delete it, and it is made again.")


def keep_arrived(git: Git, commits: Mapping[str, str | None], shallow: Sequence[str]) -> None:
    """With refs, so that they need not be sent again. `shallow` are those whose parents the sender lacks too."""
    with locked(git.root.with_name(f".{git.root.name}.lock")):
        known = transfer.shallow_commits(git)
        if cut := [commit for commit in transfer.present(git, shallow, "commit") if commit not in known]:
            write_private(git.common_dir / "shallow", "".join(f"{commit}\n" for commit in (*known, *cut)))
        kept = git.text("for-each-ref", "--sort=-committerdate", "--format=%(refname)", _RECEIVED).split()
        updates = {ref: f"delete {ref}\n" for ref in kept[transfer.TIPS :]}
        updates |= {f"{_RECEIVED}{commit}": f"update {_RECEIVED}{commit} {commit}\n" for commit in commits}
        git.run("update-ref", "--stdin", stdin="".join(updates.values()).encode())
        for commit, branch in commits.items():
            if branch:  # only a convenience: git refuses it where a worker has that branch checked out
                git.attempt("branch", "--force", "--", branch, commit)
