"""One worker's folder on a place: its worktree, and a record of what has come home. Every method blocks."""

import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.home import neta_home
from neta.base.locks import open_lock, try_lock
from neta.confine.ancestry import FAR_FOLDER
from neta.places.messages import Seen
from neta.repo import removal, transfer, worktrees
from neta.repo.git import Git, git_at
from neta.repo.loose_files import loose_paths
from neta.repo.transfer import TreeState
from neta.repo.worktrees import Worktree

IDLE_DAYS = 7


class Record(BaseModel):
    """A stored format."""

    version: Literal[1] = 1
    id: str = ""
    worktree: Worktree
    has_work: bool  # unlike a reader's copy
    came_home: TreeState | None = None
    set_up: bool = False
    checked_at: float = 0


def far_home() -> Path:
    return (neta_home() / FAR_FOLDER).resolve()


class WorkerFolder:
    def __init__(self, name: str) -> None:
        self.path = far_home() / name
        self.tree = self.path / "tree"
        self._file, self._lock = self.path / "record.json", far_home() / ".locks" / name

    def lock(self) -> int | None:
        """A descriptor that holds the folder, if that is free. An earlier link has it until its lease has run out."""
        while True:
            descriptor = open_lock(self._lock)
            if not try_lock(descriptor):
                os.close(descriptor)
                return None
            with suppress(FileNotFoundError):  # its last holder may have removed it
                if os.path.samestat(os.fstat(descriptor), self._lock.stat()):
                    return descriptor
            os.close(descriptor)

    def unlock(self, descriptor: int) -> None:
        if not self._file.exists() and not self.tree.exists():
            shutil.rmtree(self.path, ignore_errors=True)
        self._lock.unlink(missing_ok=True)
        os.close(descriptor)

    def read(self) -> Record | None:
        try:
            return Record.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise Refused(
                f"{self._file} is damaged. Save what you need from {self.tree}, and delete {self.path}."
            ) from error

    @property
    def record(self) -> Record:
        if record := self.read():
            return record
        raise Refused(f"{self.path} has been deleted. Revive the worker, which makes it again.")

    def update(self, **fields: object) -> None:
        write_private(self._file, self.record.model_copy(update=fields).model_dump_json())

    @property
    def git(self) -> Git:
        return worktrees.open_both(self.record.worktree)[1]

    def state(self) -> TreeState | None:
        """None if there is no worktree, nor a branch to make it from again."""
        if (record := self.read()) is None:
            return None
        worktree = record.worktree
        if not self.tree.exists() and not (
            (repository := git_at(worktree.checkout)) and repository.commit_of(f"refs/heads/{worktree.branch}")
        ):
            return None
        if not self.tree.exists():
            self.update(set_up=False, came_home=record.came_home and TreeState(head=record.came_home.head))
        worktrees.reopen(worktree)
        return transfer.read_state(self.git, worktree.branch)

    def look(self) -> Seen:
        if (state := self.state()) is None:
            return Seen(None)
        record = self.record
        return Seen(state, record.id, record.set_up, not state.matches(record.came_home))

    def place(self, repository: Git, state: TreeState, base: str, branch: str, subfolder: str, has_work: bool) -> Seen:
        """Make its worktree so. Returns that as it then reads here, where git may convert files differently."""
        if (now := self.state()) is None:
            worktrees.delete(repository, self.tree)  # what a crash left before the record was written
            worktrees.check_out(repository, self.tree, self.tree / subfolder, ("-B", branch, state.head), ())
            worktree = Worktree(checkout=repository.root, folder=self.tree, cwd=self.tree / subfolder, branch=branch)
            now = TreeState(head=state.head)
            record = Record(id=os.urandom(8).hex(), worktree=worktree.ready(()), has_work=has_work, came_home=now)
            write_private(self._file, record.model_dump_json())
        if now.astray or not now.matches(state):
            transfer.take_on(self.git, now, state, branch)
            self.record.worktree.cwd.mkdir(parents=True, exist_ok=True)
            now = transfer.read_state(self.git, branch)
        self.update(worktree=self.record.worktree.model_copy(update={"base": base}), came_home=now)
        return Seen(now, self.record.id, self.record.set_up)

    def note_set_up(self) -> None:
        record = self.record
        worktree = record.worktree if record.set_up else record.worktree.ready(loose_paths(self.git))
        self.update(worktree=worktree, set_up=True, checked_at=time.time())

    def has_more(self) -> bool:
        """Than what has come home."""
        record = self.read()
        seen = self.look() if record and record.has_work else Seen(None)
        return bool(seen.state and (seen.changed or seen.state.astray))

    def remove(self, generated: Collection[str] = ()) -> str:
        """Unless it has work that has not come home. Returns what there is to say of it."""
        if (record := self.read()) is None:
            return ""
        remark, worktree, keep_in = "", record.worktree, far_home() / ".kept" / self.path.name
        if self.has_more():
            return f"Kept {self.tree}: it has work that has not come home."
        if record.has_work and (state := self.state()):
            done = removal.remove(worktree, keep_in, generated, state.head)
            done = done if done.gone else removal.clear(removal.shelve(worktree, keep_in))
            if not done.gone:
                return done.remark
            remark = done.remark
        elif repository := git_at(worktree.checkout):
            worktrees.delete(repository, self.tree)
            repository.attempt("branch", "--delete", "--force", worktree.branch)
        self._file.unlink()
        return remark

    @property
    def idle(self) -> bool:
        changed = self._file if self._file.exists() else self.path
        return time.time() - changed.stat().st_mtime > IDLE_DAYS * 86_400


def sweep(finished: Collection[str] = ()) -> None:
    """Remove the folders that are finished or long idle, where all of the work has come home."""
    for folder in _folders():
        with suppress(Refused, OSError):  # `leftovers` names it
            record = folder.read()
            due = folder.path.name in finished or folder.idle or not (record and record.has_work)
            if due and (lock := folder.lock()) is not None:
                try:
                    folder.remove()
                finally:
                    folder.unlock(lock)


def leftovers() -> list[Path]:
    """After a sweep: the worktrees that no link holds, and whose work has not all come home."""
    sweep()
    found = []
    for folder in _folders():
        if (lock := folder.lock()) is not None:
            try:
                found += [folder.tree] if folder.has_more() else []
            except Refused:
                found.append(folder.tree)
            finally:
                folder.unlock(lock)
    return found


def _folders() -> list[WorkerFolder]:
    return [WorkerFolder(path.name) for path in far_home().glob("[!.]*-r[ow][0-9]*") if path.is_dir()]
