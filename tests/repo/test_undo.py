import errno
import os
import random

import pytest

from neta.base.errors import Refused
from neta.repo.diff import diff, patch
from neta.repo.rewrite import Conflict, Overtaken
from neta.repo.rollback import roll_back
from neta.repo.undo import plan_undo

LINES = "".join(f"line {number}\n" for number in range(1, 21))
EVERY_KIND = (
    "echo new > new; mkdir -p deep/er; echo x > deep/er/file; ln -s README.md link; chmod +x README.md;"
    "printf '\\0\\1' > binary; git mv text moved; rm swap; mkdir swap; touch swap/inner $'odd\\n name' '*'"
)


def roll(stay, skip=()):
    return roll_back(stay.repo.git, stay.before, stay.evidence, stay.activity, skip, stay.repo.path)


def account(repo, works):
    return "\n".join(plan_undo(repo.git, works, "undo rw1").account())


def test_a_diff_holds_the_writers_change_and_nobody_elses(repo):
    repo.sh("echo mine >> README.md; echo loose > loose")
    first = repo.written("echo one > one; git add one; git commit -qm one one; echo writer >> README.md")
    repo.sh("echo between > between; echo user >> README.md")
    second = repo.written("echo two >> one; echo again >> README.md")
    added = [line for line in diff(repo.git, [*first, *second]).splitlines() if line[:1] == "+" and line[:3] != "+++"]
    assert sorted(added) == ["+again", "+one", "+two", "+writer"]
    assert diff(repo.git, repo.written("true")) == ""


def test_a_patch_applies_and_can_leave_paths_out(repo):
    repo.commit({"text": LINES, "swap": "file"})
    stay = repo.stay().writer(f"{EVERY_KIND}; mkdir .state; echo x > .state/ledger")
    files = repo.files()
    (repo.path.parent / "patch").write_bytes(patch(repo.git, stay.works(), skip=[".state"]))
    assert roll(stay, skip=[".state"]).spared == []
    assert repo.sh("git status --short") == "?? .state/\n"
    repo.sh("git apply ../patch")
    assert repo.files() == files


@pytest.mark.parametrize("ending", ["true", "git add -N .", "git add -A", "git add -A; git commit -qm work"])
def test_undo_takes_back_every_kind_of_change(repo, ending):
    repo.commit({"text": LINES, "swap": "file"})
    files = repo.files()
    works = repo.written(f"{EVERY_KIND}; {ending}")
    written, head = repo.state()[0], repo.snapshot().head
    way_back = repo.undo(works)
    assert (repo.files(), repo.sh("git status --short"), (repo.path / "deep").exists()) == (files, "", False)
    repo.sh(f"git merge-base --is-ancestor {head} HEAD; git fsck")
    assert account(repo, works) == ""
    repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    repo.undo(way_back)
    assert (repo.files(), repo.sh(f"git diff {head} HEAD")) == (written, "")


def test_others_changes_to_the_same_file_stay_committed_staged_and_unstaged(repo):
    repo.commit({"text": LINES})
    works = repo.written("sed -i 's/line 1$/writer/' text; git commit -qam writer")
    repo.sh("sed -i 's/line 5/committed/' text; git commit -qam later")
    repo.sh("sed -i 's/line 10/staged/' text; git add text; sed -i 's/line 15/unstaged/' text; touch loose")
    repo.undo(works)
    committed = LINES.replace("line 5", "committed")
    staged = committed.replace("line 10", "staged")
    assert (repo.sh("git show HEAD:text"), repo.sh("git show :text")) == (committed, staged)
    assert repo.sh("cat text loose") == staged.replace("line 15", "unstaged")


@pytest.mark.parametrize("work", ["git add -A; git commit -qm swept", "git reset -q --hard; git clean -qf"])
def test_the_users_edits_come_back_when_the_writer_swept_or_discarded_them(repo, work):
    repo.sh("echo mine >> README.md; echo staged > staged; git add staged; echo loose > loose")
    before = repo.files(), repo.sh("git status --short")
    repo.undo(repo.written(work))
    assert (repo.files(), repo.sh("git status --short")) == before


def test_all_spans_of_a_revived_writer_go_and_what_came_between_stays(repo):
    first = repo.written("echo 1 > a; git add a; git commit -qm a")
    repo.sh("touch theirs; git add theirs; git commit -qm theirs")
    second = repo.written("echo 2 >> a; git commit -qam a2; touch junk")
    repo.sh("git add junk")
    assert "2 commits" in account(repo, [*first, *second])
    repo.undo([*first, *second])
    assert (sorted(repo.files()), repo.sh("git status --short")) == (["README.md", "theirs"], "")


@pytest.mark.parametrize(
    ("later", "named"),
    [
        ("echo mine > README.md", "README.md"),
        ("echo mine >> made", "made"),
        ("echo mine > README.md; git commit -qam mine", "README.md"),
        ("echo mine > README.md; git commit -qam mine; git checkout -q HEAD~ -- README.md", "README.md"),
        ("echo mine > gone; echo gone > .gitignore", "gone"),
        ("mkdir gone; touch gone/mine", "gone"),
        ("git update-index --assume-unchanged README.md; echo mine > README.md", "README.md"),
    ],
)
def test_a_conflict_names_the_file_and_changes_nothing(repo, later, named):
    repo.commit({"gone": "x"})
    works = repo.written("echo one > README.md; git rm -q gone; git commit -qam one; echo made > made; touch junk")
    repo.sh(later)
    before = repo.state()
    with pytest.raises(Conflict, match=named) as conflict:
        repo.undo(works)
    assert (conflict.value.files, repo.state()) == ([named], before)


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ("touch .git/index.lock", "index.lock"),
        ("git rev-parse HEAD > .git/MERGE_HEAD", "merge is unfinished"),
        ("git switch -qc other HEAD~1", "Switch to branch main"),
    ],
)
def test_undo_is_refused_whole_when_git_is_busy_or_elsewhere(repo, later, cause):
    works = repo.written("echo one > README.md; git commit -qam one")
    repo.sh(later)
    before = repo.state()
    with pytest.raises(Refused, match=cause):
        repo.undo(works)
    assert repo.state() == before


def test_a_file_that_the_writer_only_stopped_or_started_ignoring_is_kept(repo):
    repo.commit({".gitignore": ".env\n"})
    repo.write({".env": "secret", "notes": "mine"})
    files = repo.files()
    works = repo.written("echo notes > .gitignore; git commit -qam ignore")
    assert "unknown: .env" in account(repo, works)
    repo.undo(works)
    assert repo.files() == files


def test_what_was_too_large_to_save_is_left_and_named(repo):
    repo.sh("mkdir data; touch data/{0..1000}")
    works = repo.written("rm data/1??; truncate -s 11M huge; touch small")
    assert "huge" in account(repo, works).partition("leave as they are")[2]
    repo.undo(works)
    assert (len(repo.files()), (repo.path / "small").exists()) == (903, False)


def test_a_first_commit_is_undone_without_a_git_identity(repo):
    repo.sh("rm -rf .git; git init -q")
    works = repo.written("touch made; git add made; git commit -qm root")
    repo.sh("git config --global --remove-section user; git config user.useConfigOnly true")
    repo.undo(works)
    assert (list(repo.files()), repo.sh("git log --format=%s")) == (["README.md"], "Undo rw1\nroot\n")


def test_line_ends_are_written_as_the_repository_asks(repo):
    repo.sh("echo '* text eol=crlf' > .gitattributes; printf 'a\\r\\n' > dos; git add .; git commit -qm dos")
    repo.undo(repo.written("printf 'b\\r\\n' >> dos"))
    assert (repo.path / "dos").read_bytes() == b"a\r\n"


@pytest.mark.parametrize(
    "work",
    [
        "git switch -qc side; git commit -qam side",
        "git switch -q --detach; git commit -qam detached",
        "git commit -qam a; git switch -qc b HEAD~; echo b > README.md; git commit -qam b; ! git merge main",
        "git commit -qam a; git switch -qc b HEAD~; echo b > README.md; git commit -qam b; ! git rebase main",
    ],
)
def test_a_rollback_comes_back_from_other_branches_and_unfinished_merges(repo, work):
    repo.sh("echo mine >> README.md")
    stay = repo.stay().writer(work)
    roll(stay)
    assert repo.snapshot() == stay.before


@pytest.mark.parametrize("seed", range(8))
def test_after_any_work_undo_and_a_rollback_bring_back_the_files_and_the_index(repo, seed):
    chance = random.Random(seed)
    steps = ["echo {n} >> {f}", "echo {n} > {f}", "rm -rf {f}", "git add -A", "git add {f}", "git commit -qm {n}"]
    steps += ["git rm -qr --cached {f}", "mv {f} moved{n}", "chmod +x {f}", "rm -rf d; mkdir d; echo {n} > d/x"]

    def work(length):
        names = ["README.md", "a", "d", "d/x"]
        chosen = (chance.choice(steps).format(n=chance.random(), f=chance.choice(names)) for _ in range(length))
        return "; ".join(f"({step}) || true" for step in chosen)

    repo.sh(work(8))
    state = repo.files(), repo.sh("git ls-files -s")
    works = repo.written(work(10))
    repo.undo(works)
    assert (repo.files(), repo.sh("git ls-files -s")) == state
    stay = repo.stay().writer(work(10))
    roll(stay)
    assert (repo.snapshot(), repo.files()) == (stay.before, state[0])


STRIP = "git config filter.strip.clean 'grep -v ^OUTPUT'; git config filter.strip.smudge cat; echo '*.nb filter=strip'"


@pytest.mark.parametrize(
    "mine",
    [
        f"{STRIP} > .gitattributes; printf 'a\\nOUTPUT\\n' > f.nb; git add .; git commit -qm clean",
        f"{STRIP} > .gitattributes; echo a > f.nb; git add .; git commit -qm dirty; printf 'b\\nOUTPUT\\n' >> f.nb",
        "echo '* text=auto' > .gitattributes; printf 'a\\r\\nb\\r\\n' > f.nb; git add .; git commit -qm crlf",
        "echo '* text=auto' > .gitattributes; printf 'a\\r\\nb\\nc\\r\\n' > f.nb; git add .; git commit -qm mixed",
        "echo a > f.nb; git add .; git commit -qm lf; git config core.autocrlf true",
        "echo a > f.nb; chmod 600 f.nb; git add .; git commit -qm private",
        "echo a > f.nb; chmod 400 f.nb; chmod u+w f.nb; git config core.fileMode false",
        "echo a > f.nb; git add .; git commit -qm local; git update-index --skip-worktree f.nb; echo mine >> f.nb",
        "echo a > f.nb; git add .; git commit -qm local; git update-index --assume-unchanged f.nb; echo mine >> f.nb",
    ],
)
@pytest.mark.parametrize(
    "work", ["echo more >> f.nb", "echo more >> f.nb; git add f.nb || true; git commit -qm w || true"]
)
def test_undo_and_redo_keep_every_byte_and_permission_that_git_does_not_store(repo, mine, work):
    repo.sh(mine)
    before, flags = repo.files(), repo.sh("git ls-files -v")
    works = repo.written(work)
    written = repo.files()
    way_back = repo.undo(works)
    assert (repo.files(), repo.sh("git ls-files -v")) == (before, flags)
    repo.undo(way_back)
    assert repo.files() == written != before


@pytest.mark.parametrize(
    "work",
    [
        "mv .env dev.env",
        "mv .env dev.env; echo B=2 >> dev.env; git add .; git commit -qm moved",
        "cp .env dev.env; rm .env",
        "mv data/rows dev.env",
        "mv ../outside dev.env",
    ],
)
def test_the_only_copy_of_a_file_that_was_moved_into_sight_stays(repo, work):
    repo.commit({".gitignore": ".env\ndata\n"})
    repo.sh("mkdir data; for f in .env data/rows ../outside; do echo A=1 > $f; touch -d yesterday $f; done")
    works = repo.written(work)
    assert "unknown: dev.env" in account(repo, works)
    repo.undo(works)
    assert (repo.path / "dev.env").read_text().startswith("A=1")


def test_an_undo_that_cannot_be_signed_changes_nothing(repo):
    works = repo.written("echo one > README.md; git commit -qam one")
    repo.sh("git config commit.gpgSign true; git config gpg.program false")
    before = repo.state()
    with pytest.raises(Refused, match="sign"):
        repo.undo(works)
    assert repo.state() == before


@pytest.mark.parametrize("failing", ["replace", "fchmod"])
def test_a_write_that_fails_half_way_is_taken_back_whole(repo, monkeypatch, failing):
    repo.commit({"a": "a", "b": "b", "c": "c"})
    works = repo.written("for f in a b c new; do echo w >> $f; done; git add .; git commit -qm w")
    before, real, calls = repo.state(), getattr(os, failing), []

    def second_fails(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, failing, second_fails)
    with pytest.raises(Refused, match=r"No space left.*Nothing was changed"):
        repo.undo(works)
    assert repo.state() == before


def test_a_file_saved_between_the_plan_and_the_writing_stops_the_undo(repo):
    rewrite, _ = plan_undo(repo.git, repo.written("echo w > a; echo w > b"), "undo").prepare("Undo")
    repo.sh("echo mine >> a")
    before = repo.state()
    with pytest.raises(Overtaken):
        rewrite.apply(repo.git)
    assert repo.state() == before


def test_a_rollback_spares_the_persons_commit_and_edits_and_keeps_what_it_was_unsure_of(repo):
    stay = repo.stay().writer("echo w > w; git add w; git commit -qm model")
    stay.unseen("echo p > p; git add p; git commit -qm person").person("echo note > note").unseen("echo maybe > maybe")
    done = roll(stay)
    assert (sorted(repo.files()), done.others, done.unsure) == (["README.md", "note", "p"], ["note"], ["maybe"])
    assert repo.sh(f"git show {done.kept}:maybe; git log -2 --format=%s HEAD~") == "maybe\nperson\nmodel\n"


@pytest.mark.parametrize(
    ("before", "meanwhile", "look"),
    [
        ("git branch mine", "git switch -q mine", "git branch --show-current"),
        ("echo mine > notes", "git add notes", "git status --short notes"),
        ("git commit -q --allow-empty -m secret", "git reset -q --hard HEAD~", "git log --format=%s"),
    ],
)
def test_a_rollback_leaves_what_the_person_did_with_git(repo, before, meanwhile, look):
    repo.sh(before)
    stay = repo.stay().person(meanwhile)
    mine = repo.sh(look)
    roll(stay.writer("git checkout -q README.md; git reset -q README.md; touch broken"))
    assert (repo.sh(look), "broken" in repo.files()) == (mine, False)
