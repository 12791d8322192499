"""Where a branch is pushed, and where its base comes from. A push names one commit and one branch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.forge.gh import NO_CONNECTION, ForgeAway, Gh, carried
from neta.forge.github import GitHub
from neta.repo.git import Git


class BranchMoved(ForgeAway):
    """Somebody pushed between our look and our push."""


@dataclass(frozen=True)
class Remote:
    git: Git
    name: str

    def repository(self) -> str | None:
        """OWNER/NAME, if its address has that form. An alias in the user's SSH set-up hides the host."""
        keys = (f"remote.{self.name}.{key}" for key in ("pushurl", "url"))
        written = [self.git.text("config", key, ok=(0, 1)) for key in keys]
        for url in (self.git.text("remote", "get-url", "--push", self.name), *written):
            if found := re.fullmatch(r"(?:(?!file:)\w+://[^/]+/|[^/:]+:/?)([^/]+/[^/]+?)(?:\.git)?/?", url):
                return found[1].lower()
        return None

    def fetch(self, branch: str, track: bool = False) -> str | None:
        """Its tip there, if it exists. Moving a tracking branch would defeat the user's own --force-with-lease."""
        ref = f"refs/heads/{branch}"
        listed = (line.split("\t") for line in self._run("ls-remote", self.name, ref).splitlines())
        tip = next((commit for commit, name in listed if name == ref), None)
        if tip and (track or not self.git.commit_of(tip)):
            spec = f"+{ref}:refs/remotes/{self.name}/{branch}" if track else ref
            options = ("--no-tags", "--no-write-fetch-head", "--no-prune", "--no-recurse-submodules", "--refmap=")
            self._run("fetch", "--quiet", *options, self.name, spec)
        return tip

    def push(self, commit: str, branch: str, replacing: str | None = None) -> None:
        """The user's pre-push hook runs: it may scan for secrets, or upload what Git LFS holds."""
        ref = f"refs/heads/{branch}"
        lease = [f"--force-with-lease={ref}:{replacing}"] if replacing else []
        hooked = replace(self.git, settings=tuple(s for s in self.git.settings if not s.startswith("core.hooksPath")))
        options = ("--no-follow-tags", "--recurse-submodules=check", *lease)
        replace(self, git=hooked)._run("push", *options, self.name, f"{commit}:{ref}")

    def _run(self, *arguments: str) -> str:
        status, output, errors = self.git.using(LC_ALL="C").attempt(*arguments)
        if status:
            raise self._failure(arguments[0], errors)
        return output.decode(errors="replace")

    def _failure(self, command: str, errors: str) -> Refused:
        said = one_line(" ".join(line for line in errors.splitlines() if not line.startswith("hint:")), 600)
        if re.search(r"protected branch|GH006|GH013|rule violation", errors, re.IGNORECASE):
            return Refused(
                f"The branch is protected on {self.name}, which refused the push: {said}. Meet that rule, or have an "
                "admin exempt the branch."
            )
        if re.search(r"\((stale info|fetch first|non-fast-forward)\)|is at \w+ but expected", errors):
            return BranchMoved(f"Somebody has just pushed to the branch on {self.name}. Try again.")
        if re.search(r"Permission to \S+ denied|error: 403|Write access .* not granted", errors):
            return Refused(f"You may not push to {self.name}: {said}. {FORK_CURE}")
        if re.search(r"Authentication failed|could not read Username|Permission denied \(", errors):
            return Refused(f"git is not logged in to {self.name}: {said}. Run `gh auth setup-git`, or load your key.")
        if NO_CONNECTION.search(errors):
            return ForgeAway(f"{self.name} cannot be reached: {said}. Check the connection, then try again.")
        return Refused(f"`git {command}` to {self.name} failed: {said} (mend that, then try again)")


FORK_CURE = "Make a fork with `gh repo fork --remote`, then try again."


@dataclass(frozen=True)
class PushRoute:
    """The way from this repository to a pull request."""

    github: GitHub
    head: Remote
    base: Remote
    fork_owner: str | None  # if the branch goes to a fork

    @classmethod
    def find(cls, git: Git, env: Mapping[str, str], branch: str | None) -> "PushRoute":
        """`branch` is the local one whose settings say where to push."""
        git = git.using(**carried(env))
        if not (names := git.text("remote").split()):
            raise Refused(
                "This repository has no remote to push to. Add one with `git remote add origin URL`, "
                "or make one with `gh repo create --source .`."
            )
        github = GitHub.find(Gh(git.root, env))
        places, wanted = {name: Remote(git, name).repository() for name in names}, github.name.lower()
        keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
        ranked = [*(git.text("config", key, ok=(0, 1)) for key in keys), "origin", *names]
        usable = [name for name in ranked if name in names]
        if not github.may_push:
            usable = [name for name in usable if places[name] not in (wanted, None)]
        if not usable:
            raise Refused(f"You have no write access to {github.name}, and no remote here is a fork. {FORK_CURE}")
        head = Remote(git, usable[0])
        if (place := places[head.name]) in (wanted, None):
            return cls(github, head, head, None)
        if not (upstream := next((name for name in names if places[name] == wanted), None)):
            raise Refused(
                f"{head.name} is a fork or a copy, and no remote leads to {github.name} itself. "
                f"Add it: git remote add upstream https://{github.host}/{github.name}.git"
            )
        return cls(github, head, Remote(git, upstream), str(place).partition("/")[0])
