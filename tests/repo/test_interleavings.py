"""A person and writers use git in random turns, with landings, undos and redos between. NETA_SEEDS runs more."""

import os
import random
import re
import subprocess
from contextlib import contextmanager, suppress

import pytest

from neta.base.errors import Refused
from neta.repo import landing, removal, worktrees
from neta.repo.activity import marking, read_activity

STEPS = 14
FILES = ["README.md", "a", "b", "dir/c", "notes.nb", "secret"]
EDITS = ["echo {mark} >> {file}", "sed -i '1i {mark}' {file}", "echo {mark} > new-{mark}"]
COMMITS = ["git add {file}; git commit -qm {mark} {file}", "git add -A; git commit -qm {mark}"]
PERSON = [
    *EDITS,
    *(f"{edit}; {commit}" for edit in EDITS[:2] for commit in COMMITS),
    "echo OUTPUT {mark} >> notes.nb",
    "git add {file}",
    "chmod 600 {file}",
    "git switch -q side",
    "git switch -q main",
    "git commit -qa --amend -m {mark}",
    "git reset -q HEAD~",
    "git stash -q",
    "git stash pop -q",
    "git pull -q --rebase origin main || git rebase --abort",
    "git merge -q --no-ff --no-commit side",
    "git commit -qm {mark}",
    "git update-index --skip-worktree {file}; echo {mark} >> {file}",
]
ISOLATED = [f"{edit}; {commit}" for edit in EDITS for commit in COMMITS[1:]]
ISOLATED += ["git rm -q {file}; git commit -qm {mark}", "git merge -q --no-edit side || git merge --abort"]
WRITER = [
    *EDITS,
    *ISOLATED,
    "echo {mark} >> {file}; " + COMMITS[0],
    "mv {file} moved-{mark}",
    "rm {file}",
    "git pull -q --rebase origin main || git rebase --abort",
]


class Game:
    def __init__(self, repo, seed):
        self.repo, self.chance, self.count = repo, random.Random(seed), 0
        self.done, self.held, self.played = [], [], []
        self.unsure, self.undos = set(), []
        repo.sh("git config filter.strip.clean 'grep -v ^OUTPUT'; git config filter.strip.smudge cat")
        repo.write({".gitattributes": "*.nb filter=strip\n", ".gitignore": "secret\n", "secret": "P-secret\n"})
        repo.commit({name: "".join(f"{name} {line}\n" for line in range(9)) for name in FILES[:-1]})
        repo.sh("git clone -q . ../up; git remote add origin ../up; git switch -qc side")
        repo.sh("echo P-side > s; git add s; git commit -qm P-side; git switch -q main")
        # With the author, the second and the parent of a writer's commit, it could not be told from an amendment.
        repo.sh("echo P-up > u; git add u; git commit -qm P-up --date='1 hour ago'", "../up")

    def command(self, choices, who):
        self.count += 1
        chosen = self.chance.choice(choices).format(mark=f"{who}-{self.count}", file=self.chance.choice(FILES))
        self.played.append(f"{who}: {chosen}")
        return f"set +e; {chosen}; true"

    def person(self):
        self.repo.sh(self.command(PERSON, "P"))

    def plain_writer(self):
        stay = self.repo.stay()
        for _ in range(self.chance.randint(1, 4)):
            actor = self.chance.choice([stay.writer, stay.writer, stay.person, stay.unseen])
            actor(self.command(*((WRITER, "W") if actor == stay.writer else (PERSON, "P"))))
            self.unsure |= {f"P-{self.count}"} if actor == stay.unseen else set()
        works = stay.works()
        # The person's amendment of a writer's commit is listed as the writer's, but only its first version is undone.
        claimed = [made.subject for work in works for made in work.commits if made.subject.startswith("P-")]
        assert all(f"P: git commit -qa --amend -m {subject}" in self.played for subject in claimed), self.played
        self.done.append(works)

    def isolated_writer(self):
        name = f"w{self.count}-{len(self.played)}"
        log = self.repo.path.parent / f"{name}.log"
        self.played.append(f"start {name}")
        with suppress(Refused):
            worktree = worktrees.create(self.repo.path, self.repo.path.parent / name, f"neta/{name}")
            for _ in range(self.chance.randint(1, 2)):
                self.repo.sh(self.command(ISOLATED, "W"), worktree.folder, marking(log))
            self.held.append((worktree, log))

    def land(self):
        if not self.held:
            return
        worktree, log = self.held.pop(self.chance.randrange(len(self.held)))
        with self.harmless(f"land {worktree.branch}", worktree.target):
            if landing.others_commits(worktree, read_activity(self.repo.git, log), ()):
                raise Refused("not its own")
            landing.destination(worktree)
            worktree = landing.rebase(worktree)
            planned = landing.plan_landing(worktree, landing.committed_tip(worktree), self.chance.random() < 0.3)
            planned.rewrite.apply(planned.git)
            removal.remove(worktree, self.repo.path.parent / "kept")
            self.done.append([planned.work])

    def undo_or_redo(self):
        if not self.done:
            return
        works = self.done.pop(self.chance.randrange(len(self.done)))
        with self.harmless("undo", self.repo.git.branch()):
            files, marks = self.repo.files(), self.persons_marks()
            self.done.append(way_back := self.repo.undo(works))
            # Only the redo of a writer's deletion may take the person's lines off the disk.
            gone = set() if works in self.undos else marks - self.unsure - self.persons_marks()
            assert not gone, "\n".join(self.played)
            self.undos.append(way_back)
            if self.chance.random() < 0.5:
                self.done.append(self.repo.undo(self.done.pop()))
                self.undos.append(self.done[-1])
                assert self.repo.files() == files, self.played

    @contextmanager
    def harmless(self, action, target):
        self.played.append(action)
        files, tips, index = self.repo.files(), self.tips(), self.repo.sh("git ls-files -s")
        try:
            yield
        except Refused:
            assert (self.repo.files(), self.tips(), self.repo.sh("git ls-files -s")) == (files, tips, index), (
                self.played
            )
            return
        for branch, tip in self.tips().items():
            gained = self.repo.sh(f"git log --format=%s {tips[branch]}..{tip}").splitlines()
            assert self.repo.git.is_ancestor(tips[branch], tip), self.played
            assert all(branch == target and line.startswith(("W-", "Undo")) for line in gained), self.played
        replaced = {file[0] for path, file in files.items() if self.repo.files().get(path) != file}
        staged = {line.split()[1] for line in index.splitlines()} - set(self.repo.sh("git ls-files -s").split())
        blobs = {
            subprocess.check_output(["git", "hash-object", "--stdin"], input=data).decode().strip() for data in replaced
        }
        assert blobs | staged <= set(self.repo.sh("git rev-list --objects --all --no-object-names").split()), (
            self.played
        )

    def persons_marks(self):
        return set(re.findall(r"P-\w+", b"\n".join(content for content, _ in self.repo.files().values()).decode()))

    def tips(self):
        return {branch: self.repo.git.commit_of(branch) for branch in ("main", "side")}


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETA_SEEDS", 5))))
def test_no_byte_is_beyond_recovery_and_no_branch_gains_a_commit_but_the_writers_own(repo, seed):
    game = Game(repo, seed)
    moves = [game.person, game.plain_writer, game.isolated_writer, game.land, game.undo_or_redo]
    for move in [*game.chance.choices(moves, [3, 2, 2, 2, 3], k=STEPS), game.land, game.undo_or_redo]:
        move()
