import random

import pytest

from neta.base.errors import Refused
from neta.repo.diff import diff, patch
from neta.repo.rewrite import Conflict
from neta.repo.undo import restore, undo

LINES = "".join(f"line {number}\n" for number in range(1, 21))
EVERY_KIND = (
    "echo new > new; mkdir -p deep/er; echo x > deep/er/file; ln -s README.md link; chmod +x README.md;"
    "printf '\\0\\1' > binary; git mv text moved; rm swap; mkdir swap; touch swap/inner $'odd\\n name' '*'"
)


def test_a_diff_holds_the_writers_change_and_nobody_elses(repo):
    repo.sh("echo mine >> README.md; echo loose > loose")
    first = repo.span("echo one > one; git add one; git commit -qm one one; echo writer >> README.md")
    repo.sh("echo between > between; echo user >> README.md")
    second = repo.span("echo two >> one; echo again >> README.md")
    added = [line for line in diff(repo.path, [first, second]).splitlines() if line[:1] == "+" and line[:3] != "+++"]
    assert sorted(added) == ["+again", "+one", "+two", "+writer"]
    assert diff(repo.path, [repo.span("true")]) == ""


def test_a_patch_applies_and_can_leave_paths_out(repo):
    repo.commit({"text": LINES, "swap": "file"})
    before, after = repo.span(f"{EVERY_KIND}; mkdir .state; echo x > .state/ledger")
    files = repo.files()
    (repo.path.parent / "patch").write_bytes(patch(repo.path, before, after, skip=[".state"]))
    assert restore(repo.path, before, skip=[".state"]) == []
    assert repo.sh("git status --short") == "?? .state/\n"
    repo.sh("git apply ../patch")
    assert repo.files() == files


@pytest.mark.parametrize("ending", ["true", "git add -N .", "git add -A", "git add -A; git commit -qm work"])
def test_undo_takes_back_every_kind_of_change(repo, ending):
    repo.commit({"text": LINES, "swap": "file"})
    files = repo.files()
    span = repo.span(f"{EVERY_KIND}; {ending}")
    assert undo(repo.path, [span], "rw1").startswith("Undid rw1")
    assert (repo.files(), repo.sh("git status --short"), (repo.path / "deep").exists()) == (files, "", False)
    repo.sh(f"git merge-base --is-ancestor {span[1].head} HEAD; git fsck")
    assert undo(repo.path, [span], "rw1").startswith("Nothing to undo")


def test_others_changes_to_the_same_file_stay_committed_staged_and_unstaged(repo):
    repo.commit({"text": LINES})
    span = repo.span("sed -i 's/line 1$/writer/' text; git commit -qam writer")
    repo.sh("sed -i 's/line 5/committed/' text; git commit -qam later")
    repo.sh("sed -i 's/line 10/staged/' text; git add text; sed -i 's/line 15/unstaged/' text; touch loose")
    undo(repo.path, [span], "rw1")
    committed = LINES.replace("line 5", "committed")
    staged = committed.replace("line 10", "staged")
    assert (repo.sh("git show HEAD:text"), repo.sh("git show :text")) == (committed, staged)
    assert repo.sh("cat text loose") == staged.replace("line 15", "unstaged")


@pytest.mark.parametrize("work", ["git add -A; git commit -qm swept", "git reset -q --hard; git clean -qf"])
def test_the_users_edits_come_back_when_the_writer_swept_or_discarded_them(repo, work):
    repo.sh("echo mine >> README.md; echo staged > staged; git add staged; echo loose > loose")
    before = repo.files(), repo.sh("git status --short")
    undo(repo.path, [repo.span(work)], "rw1")
    assert (repo.files(), repo.sh("git status --short")) == before


def test_all_spans_of_a_revived_writer_go_and_what_came_between_stays(repo):
    first = repo.span("echo 1 > a; git add a; git commit -qm a")
    repo.sh("touch theirs; git add theirs; git commit -qm theirs")
    second = repo.span("echo 2 >> a; git commit -qam a2; touch junk")
    repo.sh("git add junk")
    assert "2 commits" in undo(repo.path, [first, second], "rw1")
    assert (sorted(repo.files()), repo.sh("git status --short")) == (["README.md", "theirs"], "")


@pytest.mark.parametrize(
    ("later", "named"),
    [
        ("echo mine > README.md", "README.md"),
        ("echo mine >> made", "made"),
        ("echo mine > README.md; git commit -qam mine", "README.md"),
        ("echo mine > gone; echo gone > .gitignore", "gone"),
        ("mkdir gone; touch gone/mine", "gone"),
        ("git update-index --assume-unchanged README.md; echo mine > README.md", "README.md"),
    ],
)
def test_a_conflict_names_the_file_and_changes_nothing(repo, later, named):
    repo.commit({"gone": "x"})
    span = repo.span("echo one > README.md; git rm -q gone; git commit -qam one; echo made > made; touch junk")
    repo.sh(later)
    before = repo.state()
    with pytest.raises(Conflict, match=named) as conflict:
        undo(repo.path, [span], "rw1")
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
    span = repo.span("echo one > README.md; git commit -qam one")
    repo.sh(later)
    before = repo.state()
    with pytest.raises(Refused, match=cause):
        undo(repo.path, [span], "rw1")
    assert repo.state() == before


def test_a_file_that_the_writer_only_stopped_or_started_ignoring_is_kept(repo):
    repo.commit({".gitignore": ".env\n"})
    repo.write({".env": "secret", "notes": "mine"})
    files = repo.files()
    assert ".env" in undo(repo.path, [repo.span("echo notes > .gitignore; git commit -qam ignore")], "rw1")
    assert repo.files() == files


def test_what_was_too_large_to_save_is_left_and_named(repo):
    repo.sh("mkdir data; touch data/{0..1000}")
    account = undo(repo.path, [repo.span("rm data/1??; truncate -s 11M huge; touch small")], "rw1")
    assert "huge" in account.partition("Left as they are")[2]
    assert (len(repo.files()), (repo.path / "small").exists()) == (903, False)


def test_a_first_commit_is_undone_without_a_git_identity(repo):
    repo.sh("rm -rf .git; git init -q")
    span = repo.span("touch made; git add made; git commit -qm root")
    repo.sh("git config --global --remove-section user; git config user.useConfigOnly true")
    undo(repo.path, [span], "rw1")
    assert (list(repo.files()), repo.sh("git log --format=%s")) == (["README.md"], "Undo rw1\nroot\n")


def test_line_ends_are_written_as_the_repository_asks(repo):
    repo.sh("echo '* text eol=crlf' > .gitattributes; printf 'a\\r\\n' > dos; git add .; git commit -qm dos")
    undo(repo.path, [repo.span("printf 'b\\r\\n' >> dos")], "rw1")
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
def test_restore_comes_back_from_other_branches_and_unfinished_merges(repo, work):
    repo.sh("echo mine >> README.md")
    before, _ = repo.span(work)
    restore(repo.path, before)
    assert repo.snapshot() == before


@pytest.mark.parametrize("seed", range(8))
def test_after_any_work_undo_and_restore_bring_back_the_files_and_the_index(repo, seed):
    chance = random.Random(seed)
    steps = ["echo {n} >> {f}", "echo {n} > {f}", "rm -rf {f}", "git add -A", "git add {f}", "git commit -qm {n}"]
    steps += ["git rm -qr --cached {f}", "mv {f} moved{n}", "chmod +x {f}", "rm -rf d; mkdir d; echo {n} > d/x"]

    def work(length):
        names = ["README.md", "a", "d", "d/x"]
        chosen = (chance.choice(steps).format(n=chance.random(), f=chance.choice(names)) for _ in range(length))
        return "; ".join(f"({step}) || true" for step in chosen)

    repo.sh(work(8))
    state = repo.files(), repo.sh("git ls-files -s")
    span = repo.span(work(10))
    undo(repo.path, [span], "rw1")
    assert (repo.files(), repo.sh("git ls-files -s")) == state
    repo.sh(work(10))
    restore(repo.path, span[0])
    assert (repo.snapshot(), repo.files()) == (span[0], state[0])
