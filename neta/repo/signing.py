"""How the user signs commits, and how a writer's are signed though the key is out of its reach."""

import os
from collections.abc import Mapping, Sequence

from neta.repo.git import Git
from neta.repo.objects import read_blobs

# For each format: its usual program, and the keys that name another.
_PROGRAMS = {"openpgp": ("gpg", "gpg.program", "gpg.openpgp.program"), "ssh": ("ssh-keygen", "gpg.ssh.program")}


def signing_program(git: Git) -> tuple[str, str] | None:
    """(format, program), if the user signs at all."""
    pattern = r"^(gpg\..*|user\.signingkey|(commit|tag)\.gpgsign)$"
    entries = [entry.partition("\n") for entry in git.records("config", "-z", "--get-regexp", pattern, ok=(0, 1))]
    kind = next((value for key, _, value in reversed(entries) if key == "gpg.format"), "openpgp")
    if not entries or kind not in _PROGRAMS:
        return None
    usual, *keys = _PROGRAMS[kind]
    return kind, os.path.expanduser(next((value for key, _, value in reversed(entries) if key in keys), usual))


def sign_commits(git: Git, branch: str, others: Sequence[str]) -> dict[str, str]:
    """If the user signs all commits: the branch's, less those that `others` reach. Returns the new id of each old."""
    if git.text("config", "--type=bool", "commit.gpgSign", ok=(0, 1)) != "true":
        return {}
    ref, made = f"refs/heads/{branch}", dict[str, str]()
    listed = git.text("rev-list", "--reverse", "--topo-order", "--parents", "--ignore-missing", ref, "--not", *others)
    rows = [line.split() for line in listed.splitlines()]
    contents = read_blobs(git, (row[0] for row in rows))
    for commit, *parents in rows:
        header, _, message = contents[commit].partition(b"\n\n")
        if b"\ngpgsig" in header and made.keys().isdisjoint(parents):
            continue
        name, email, date = git.text("log", "-1", "--date=raw", "--format=%an%n%ae%n%ad", commit).split("\n")
        as_author = git.with_identity().using(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_AUTHOR_DATE=date)
        options = [word for parent in parents for word in ("-p", made.get(parent, parent))]
        made[commit] = as_author.text("commit-tree", "--gpg-sign", *options, f"{commit}^{{tree}}", stdin=message)
    if made:
        git.run("update-ref", "-m", "neta: sign", ref, made[rows[-1][0]], rows[-1][0])
    return made


def signing_with(kind: str, program: str, env: Mapping[str, str]) -> dict[str, str]:
    """As `git -c` passes it on. Some agents drop variables with KEY in the name, which would break GIT_CONFIG_COUNT."""
    setting = f"gpg.{kind}.program={program}".replace("'", "'\\''")
    return {"GIT_CONFIG_PARAMETERS": f"{env.get('GIT_CONFIG_PARAMETERS', '')} '{setting}'".lstrip()}
