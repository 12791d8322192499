"""Shows recorded changes, and takes them back with neta's own undo. Every call blocks, and the imports are slow."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from msgspec import Struct

from neta.base.errors import Refused
from neta.neo.history.recorder import side_store
from neta.neo.history.turns import CHANGES_VERSION, CallChanges
from neta.repo import objects
from neta.repo.diff import diff
from neta.repo.disk import read_exact
from neta.repo.git import Git, require_git
from neta.repo.layout import Layout
from neta.repo.merge import take_back
from neta.repo.names import is_under, listing, shown
from neta.repo.rewrite import Conflict, Rewrite
from neta.repo.slot import TreeSlot
from neta.repo.undo import Undoing, as_git_would, plan_undo
from neta.repo.work import Edit, Work, joined

# What becomes of files that changed during a command, with nothing to show that the command changed them.
Unsure = Literal["take", "take_brief", "leave"]


class Reversed(Struct):
    account: list[str]
    way_back: CallChanges


class Reversal:
    """Of these calls, oldest first."""

    def __init__(self, layout: Layout, calls: Sequence[CallChanges]) -> None:
        self._layout, self._calls = layout, calls
        if any(call.version > CHANGES_VERSION for call in calls):
            raise Refused("These changes were recorded by a newer Neo. Upgrade neta.")
        roots = {Path(call.root) for call in calls if call.works or call.aside} - {layout.root}
        if other := next((root for root in roots if root.is_dir()), None):  # one that is gone has been moved here
            raise Refused(f"These changes were made in {other}. Resume the session there.")
        self._works = [Work.model_validate(work) for call in calls for work in call.works]
        self._brief = [call.brief for call in calls for _ in call.works]
        self._aside = [Work.model_validate(work) for call in calls for work in call.aside]

    def unsure(self) -> list[str]:
        return _unsure_in(self._works)

    def paths_under(self, top: str) -> list[str]:
        paths = {path for work in (*self._works, *self._aside) for layer in work.layers for path in layer}
        return sorted(path for path in paths if is_under(path, [top]))

    def diff(self, stat: bool) -> str:
        inside = diff(require_git(self._layout.root), self._works, stat) if self._works else ""
        return inside + (diff(side_store(self._layout), self._aside, stat) if self._aside else "")

    def carry_out(self, action: str, title: str, unsure: Unsure, left: list[str], standing_in: Path) -> Reversed:
        """On a conflict nothing is changed. `title` is for the commit, if one is needed."""
        git = require_git(self._layout.root) if self._works else None
        done = Reversed([], CallChanges(action, title, str(self._layout.root), finished=True))
        takes = [unsure == "take" or (unsure == "take_brief" and brief) for brief in self._brief]
        works = [work if take else _without_unsure(work) for work, take in zip(self._works, takes, strict=True)]
        doubted = _unsure_in([work for work, take in zip(self._works, takes, strict=True) if not take])
        doubted = [path for path in doubted if path not in left]
        with TreeSlot(git).held(f"Neo's /{action}") if git else nullcontext():
            plans, aside, store = [], self._aside, side_store(self._layout)
            if git:
                works, aside = self._in_one_store(git, store, works)
                plans.append((plan_undo(git, works, action, left), done.way_back.works))
            if aside:
                plans.append((_plan_aside(store, aside, action, left), done.way_back.aside))
            with ExitStack() as on_failure:
                for plan, way_back in reversed(plans):  # the one that may make a commit goes last
                    if plan.paths:
                        rewrite, work = plan.prepare(title)
                        rewrite.apply(plan.git, standing_in)
                        on_failure.callback(_files_back(rewrite).apply, plan.git, standing_in)
                        way_back.append(work.model_dump())
                on_failure.pop_all()
            for plan, _ in plans:
                done.account += (replace(plan, unsure=[]) if unsure == "take" else plan).account(done=True)
        if left:
            done.account.append(f"left, as you asked: {listing(map(shown, left))}")
        if doubted:
            names = listing(map(shown, doubted))
            done.account.append(f"left, as you may have changed them (/redo, then /undo all, takes them too): {names}")
        return done

    def _in_one_store(self, git: Git, store: Git, works: list[Work]) -> tuple[list[Work], list[Work]]:
        """A file that git saw for only a part of the turn has edits in both stores. They all go aside, in order."""
        hidden = {path for work in self._aside for path in work.working}
        rest, aside, seen, unseen = list[Work](), list[Work](), iter(works), iter(self._aside)
        for call in self._calls:
            own = list(islice(unseen, len(call.aside)))
            for work in islice(seen, len(call.works)):
                kept = {path: chain for path, chain in work.working.items() if path not in hidden}
                spared, unstaged = (sorted({*paths} - hidden) for paths in (work.spared, work.unstaged))
                rest.append(work.model_copy(update={"working": kept, "spared": spared, "unstaged": unstaged}))
                if moved := (work.working.keys() & hidden).difference(work.spared, *(one.working for one in own)):
                    aside.append(
                        Work(working={p: [_copied(one, git, store) for one in work.working[p]] for p in moved})
                    )
            aside += own
        return rest, aside


def _copied(edit: Edit, git: Git, store: Git) -> Edit:
    def copy(entry: str) -> str:
        if not entry:
            return entry
        if not (objects.is_blob(entry) and (found := objects.read_blobs(git, [objects.id_of(entry)]))):
            raise objects.no_longer_stored()
        return objects.entry(entry[:6], objects.save_contents(store, list(found.values()))[0])

    old, new = copy(edit.old_exact or edit.old), copy(edit.new_exact or edit.new)
    return Edit(as_git_would(old), as_git_would(new), old, new)


def _files_back(rewrite: Rewrite) -> Rewrite:
    return rewrite.model_copy(update={"files": {path: (new, old) for path, (old, new) in rewrite.files.items()}})


def _unsure_in(works: Sequence[Work]) -> list[str]:
    return sorted({path for work in works for path in work.unsure if path not in work.spared})


def _without_unsure(work: Work) -> Work:
    """Only this call's edits of those files: what other calls surely did to them is still taken back."""
    working = {path: chain for path, chain in work.working.items() if path not in work.unsure}
    staged = {path: chain for path, chain in work.staged.items() if path not in work.unsure or path in work.committed}
    unstaged = [path for path in work.unstaged if path in working]
    return work.model_copy(update={"working": working, "staged": staged, "unstaged": unstaged, "unsure": []})


def _plan_aside(store: Git, works: list[Work], action: str, left: list[str]) -> Undoing:
    """This store sees no file, and so would take one that was changed since for one that is gone already."""
    chains = {path: chain for path, chain in joined(work.working for work in works).items() if path not in left}
    exact = {
        path: [edit._replace(old=edit.old_exact or "", new=edit.new_exact or "") for edit in chain]
        for path, chain in chains.items()
    }
    if conflicts := take_back(store, exact, read_exact(store, chains)):
        raise Conflict("Later changes to {files} conflict with it.", conflicts)
    return plan_undo(store, works, action, left)
