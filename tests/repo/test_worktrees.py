import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fixtures.rig import until
from neta.base.errors import Refused
from neta.repo import removal, worktrees
from neta.repo.activity import marking, read_activity
from neta.repo.git import require_git
from neta.repo.landing import Unfit, committed_tip, others_commits, plan_landing, rebase
from neta.repo.rewrite import Conflict, Overtaken
from neta.repo.worktrees import Worktree, create, delete, reopen


def land(worktree, squash=False):
    rebased = rebase(worktree)
    planned = plan_landing(rebased, committed_tip(rebased), squash)
    planned.rewrite.apply(planned.git)
    return planned.work.commits


def remove(worktree):
    """Why it was kept, if it was."""
    done = removal.remove(worktree, worktree.folder.parent / "kept")
    return None if done.gone else done.remark


@pytest.fixture
def start(repo):
    def start(name, work="true", copy=()):
        worktree = create(repo.path, repo.path.parent / "trees" / name, f"neta/{name}", copy)
        repo.sh(work, worktree.folder)
        return Worktree.model_validate_json(worktree.model_dump_json())

    return start


def commit(name, text="x"):
    return f"echo {text} > {name}; git add -f {name}; git commit -qm {text}"


def test_worktrees_land_in_turn_beside_the_users_edits_and_leave_nothing(repo, start):
    repo.sh("echo mine >> README.md; touch staged; git add staged")
    one, two = start("one", commit("a", "one")), start("two", commit("b", "two"))
    assert [landed.subject for landed in land(one)] == ["one"]
    with pytest.raises(Overtaken):
        plan_landing(two, committed_tip(two))
    assert rebase(two).base == repo.snapshot().head
    land(two)
    assert (land(two), remove(one), remove(two)) == ([], None, None)
    assert (
        repo.sh("git log --format=%s; git status --short; git branch")
        == "two\none\nfirst\n M README.md\nA  staged\n* main\n"
    )
    assert not one.folder.exists()


def test_ignored_paths_are_copied_in_and_a_subfolder_is_kept(repo):
    repo.commit({".gitignore": "deps\n.env\nbuild\n", "web/index": ""})
    repo.write({"web/deps/lib": "lib", ".env": "key", "build/out": ""})
    worktree = create(repo.path / "web", repo.path.parent / "tree", "tree", [".env", "*/deps", "missing"])
    assert repo.sh("cat deps/lib ../.env; ls ..", worktree.cwd) == "libkeyREADME.md\nweb\n"
    assert remove(worktree) is None


@pytest.mark.parametrize(
    ("before", "branch", "copy", "cause"),
    [
        ("git branch taken", "taken", [], "already exists"),
        ("true", "two words", [], "name of a branch"),
        ("true", "--force", [], "name of a branch"),
        ("true", "ok", ["../outside"], "copies.copy"),
        ("git switch -q --orphan empty", "ok", [], "first commit"),
        ("mkdir ../tree; touch ../tree/theirs", "ok", [], "already exists"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(repo, before, branch, copy, cause):
    repo.sh(before)
    state = repo.state(), repo.sh("git worktree list")
    with pytest.raises(Refused, match=cause):
        create(repo.path, repo.path.parent / "tree", branch, copy)
    assert (repo.state(), repo.sh("git worktree list")) == state


def test_a_conflict_is_aborted_and_named_and_can_be_resolved_by_the_worker(repo, start):
    worktree = start("one", commit("README.md", "theirs"))
    repo.sh(commit("README.md", "ours"))
    with pytest.raises(Conflict) as conflict:
        rebase(worktree)
    assert conflict.value.files == ["README.md"]
    assert repo.sh("git status -sb; git log -1 --format=%s", worktree.folder) == "## neta/one\ntheirs\n"
    repo.sh("git rebase main || { echo both > README.md; git add .; }", worktree.folder)
    with pytest.raises(Refused, match="unfinished"):
        rebase(worktree)
    repo.sh("GIT_EDITOR=true git rebase --continue", worktree.folder)
    rebase(worktree)
    land(worktree)
    assert repo.sh("cat README.md") == "both\n"


@pytest.mark.parametrize(
    ("mine", "path"),
    [
        ("echo mine > README.md", "README.md"),
        ("echo mine > new", "new"),
        ("echo new > .gitignore; echo mine > new", "new"),
        ("echo mine > README.md; git add README.md; echo x > README.md", "README.md"),
        ("mkdir new; echo mine > new/inner", "new"),
        ("echo mine > deep", "deep"),
    ],
)
def test_nothing_lands_over_the_users_uncommitted_or_ignored_file(repo, start, mine, path):
    worktree = start("one", f"{commit('README.md')}; {commit('new')}; mkdir deep; {commit('deep/file')}")
    repo.sh(f"git config merge.autoStash true; {mine}")
    before = repo.state()
    with pytest.raises(Conflict) as conflict:
        land(worktree)
    assert (conflict.value.files, repo.state()) == ([path], before)


@pytest.mark.parametrize("reached", ["echo x > a; rm README.md", "git read-tree -mu HEAD neta/one"])
def test_a_landing_that_was_cut_short_can_be_repeated(repo, start, reached):
    worktree = start("one", f"git rm -q README.md; {commit('a')}; {commit('b')}")
    repo.sh(reached)
    assert len(land(worktree)) == 2
    assert (sorted(repo.files()), repo.sh("git status --short")) == (["a", "b"], "")


def test_a_rebase_that_was_cut_short_is_started_again(repo, start):
    worktree = start("one", f"{commit('a', 'one')}; {commit('b', 'two')}")
    repo.sh(commit("c", "ours"))
    repo.sh('touch "$(git rev-parse --git-dir)/neta-rebase"; ! git rebase --exec false main', worktree.folder)
    rebase(worktree)
    assert [landed.subject for landed in land(worktree)] == ["one", "two"]


@pytest.mark.parametrize(
    ("work", "why"),
    [
        (commit("a"), "1 unmerged commit"),
        (f"git switch -q --detach; {commit('a')}", "1 unmerged commit"),
        (f"{commit('a')}; git switch -q --detach main", "1 unmerged commit"),
        ("touch draft", "uncommitted changes to draft"),
    ],
)
def test_unmerged_and_uncommitted_work_is_never_removed(start, work, why):
    worktree = start("one", work)
    assert why in remove(worktree)
    assert (worktree.folder / "README.md").exists()


@pytest.mark.parametrize("loss", ["rm -rf inner", "rm inner/.git"])
def test_a_vanished_worktree_leaves_the_enclosing_repository_alone(repo, loss):
    worktree = create(repo.path, repo.path / "inner", "inner")
    repo.sh(f"(cd inner; {commit('a')}); {loss}; echo mine >> README.md")
    before = repo.state(), repo.sh("git worktree list")
    for step in (rebase, land):
        with pytest.raises(Refused, match="is gone"):
            step(worktree)
    assert "is gone" in remove(worktree)
    assert (repo.state(), repo.sh("git worktree list")) == before


def subjects(repo, branch):
    return repo.sh(f"git log --format=%s {branch} --").split()


@pytest.mark.parametrize(
    ("meanwhile", "on_topic"),
    [
        ("git switch -q main", ["work", "draft", "first"]),
        ("git switch -q main; git worktree add -q ../linked topic", ["work", "draft", "first"]),
        ("git switch -q --detach", ["work", "draft", "first"]),
        ("git reset -q --hard HEAD~", ["work", "first"]),
        ("git commit -q --amend -m better", ["work", "better", "first"]),
    ],
)
def test_only_its_own_commits_land_and_only_on_the_branch_that_it_began_on(repo, start, meanwhile, on_topic):
    repo.sh(f"git switch -qc topic; {commit('d', 'draft')}")
    worktree = start("one", commit("w", "work"))
    repo.sh(meanwhile)
    land(worktree)
    assert (subjects(repo, "topic"), subjects(repo, "main")) == (on_topic, ["first"])
    for tree in (repo.path, *repo.path.parent.glob("linked")):
        assert repo.sh("git status --short", tree) == ""
        assert (tree / "w").exists() == (repo.sh("git branch --show-current", tree) == "topic\n")


@pytest.mark.parametrize(
    ("meanwhile", "why"),
    [
        ("git branch -m renamed", "is gone"),
        ("git bisect start", "bisect is unfinished"),
        ("! git rebase -q --exec false HEAD~", "rebase is unfinished"),
        ("git switch -qc side HEAD~; git merge -q --no-ff --no-commit main", "merge is unfinished"),
        (
            "git switch -qc side; git worktree add -q ../l main; cd ../l; ! git rebase -q -x false HEAD~",
            "rebase is unf",
        ),
    ],
)
def test_nothing_lands_while_the_target_is_gone_or_in_use(repo, start, meanwhile, why):
    repo.sh(commit("second"))
    worktree = start("one", commit("w"))
    repo.sh(meanwhile)
    before = repo.state()
    with pytest.raises(Refused, match=why):
        land(worktree)
    assert repo.state() == before


@pytest.mark.parametrize(
    ("work", "others"),
    [
        ("git merge -q --no-edit side", ["side"]),
        ("git fetch -q ../upstream main; git rebase -q FETCH_HEAD", ["colleague"]),
        (
            "git -C ../../my* reset -q --hard HEAD~; git -C ../../my* commit -q --allow-empty -m new; "
            "git rebase -q main",
            ["second"],
        ),
        ("git branch neta/held side; git branch -qD side; git merge -q --no-edit neta/held", ["side"]),
        ("git cherry-pick -x side", ["side"]),
    ],
)
def test_commits_that_were_only_brought_into_a_worktree_are_told_from_its_own(repo, start, work, others):
    repo.sh(f"git switch -qc side; {commit('s', 'side')}; git switch -q main; {commit('2', 'second')}")
    repo.sh(f"git clone -q . ../trees/upstream; cd ../trees/upstream; {commit('c', 'colleague')}")
    worktree = start("one", f"{commit('w', 'work')}; {work}")
    assert [found.subject for found in others_commits(worktree, (), ())] == others


@pytest.mark.parametrize("message", ["-qm work", "-qmwork", "-q --message=work", "-qm 'work\n\nand why'"])
def test_a_commit_stays_its_own_when_another_attempt_makes_the_very_same_one(repo, start, message):
    worktree, log = start("one"), repo.path.parent / "one.log"
    repo.sh(f"echo w > w; git add w; git commit {message}", worktree.folder, marking(log))
    start("two", "git reset -q --hard $(git cat-file commit neta/one | git hash-object -w -t commit --stdin)")
    assert others_commits(worktree, read_activity(repo.git, log), ()) == []


def test_a_branch_of_the_users_that_the_writer_checked_out_is_never_rebased(repo, start):
    repo.sh("git branch mine")
    worktree = start("one", f"git switch -q mine; {commit('w')}")
    mine = repo.sh(f"{commit('later')}; git rev-parse mine")
    land(worktree)
    assert repo.sh("git rev-parse mine") == mine


def test_a_squash_is_one_commit_that_keeps_the_author_and_every_message(repo, start):
    worktree = start("one", f"export GIT_AUTHOR_NAME=Agent; {commit('a', 'one')}; {commit('b', 'two')}")
    land(worktree, squash=True)
    assert repo.sh("git log --format='%an %B' -1; git rev-list --count HEAD").split() == ["Agent", "one", "two", "2"]


def test_a_landing_keeps_what_git_does_not_store_of_a_file(repo, start):
    repo.sh("git config filter.strip.clean 'grep -v ^OUT'; git config filter.strip.smudge cat")
    repo.sh(
        "echo 'nb filter=strip' > .gitattributes; printf 'a\\nOUT\\nb\\nc\\n' > nb; "
        "chmod 600 nb; git add .; git commit -qm nb"
    )
    land(start("one", "echo d >> nb; git commit -qam d"))
    assert (repo.files()["nb"], repo.sh("git diff")) == ((b"a\nOUT\nb\nc\nd\n", 0o600), "")


def test_a_landing_leaves_a_sparse_checkout_sparse(repo, start):
    repo.commit({"in/a": "a", "out/b": "b"})
    worktree = start("one", "echo w | tee -a in/a out/b; git commit -qam w")
    repo.sh("git sparse-checkout set in")
    land(worktree)
    assert (sorted(repo.files()), repo.sh("git status --short; git show HEAD:out/b")) == (["README.md", "in/a"], "bw\n")


@pytest.mark.parametrize(
    "work",
    [
        "git init -q app; (cd app; echo code > main; git add .; git commit -qm start)",
        'git -c protocol.file.allow=always submodule -q add "$(git rev-parse --git-common-dir)" app; '
        "(cd app; echo code > main; git add .; git commit -qm unpushed; git tag local)",
    ],
)
def test_a_repository_inside_a_worktree_neither_lands_as_a_pointer_nor_is_deleted(repo, start, work):
    worktree = start("one", f"{work}; git add -A; git commit -qm app")
    with pytest.raises(Unfit, match="repository of its own"):
        land(worktree)
    assert not removal.clear(removal.shelve(worktree, repo.path.parent / "kept")).gone
    assert (worktree.folder / "app/main").read_text() == "code\n"


def test_ignored_files_that_a_writer_made_outlive_its_worktree_but_caches_and_copies_do_not(repo, start):
    repo.commit({".gitignore": "*.csv\n*.pyc\ndeps\n"})
    repo.write({"deps/lib": "lib"})
    worktree = start(
        "one",
        "sleep 0.02; echo 1 > results.csv; mkdir {deps,.}/__pycache__; touch {deps,.}/__pycache__/x.pyc",
        ["deps"],
    )
    done = removal.remove(worktree, kept := repo.path.parent / "kept")
    assert done.gone and "results.csv" in done.remark and [file.name for file in kept.iterdir()] == ["results.csv"]


def test_a_discarded_worktree_comes_back_with_its_commits_index_and_files(repo, start):
    work = "echo s > s; git add s; echo more >> s; rm README.md; printf 'a\\r\\n' > loose; "
    work += "chmod 600 loose; echo i > ignored"
    repo.commit({".gitignore": "ignored\n"})
    worktree = start("one", f"sleep 0.02; {commit('a')}; {work}")
    look = "git status --short --ignored; git ls-files -s; git log --format=%H; stat -c '%n %a' *; cksum *"
    before = repo.sh(look, worktree.folder)
    shelved = removal.shelve(worktree, repo.path.parent / "kept")
    assert removal.clear(shelved).gone and repo.sh("git branch") == "* main\n" and not worktree.folder.exists()
    repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    removal.bring_back(shelved)
    assert repo.sh(look, worktree.folder) == before


@pytest.mark.parametrize("loss", ["rm .git", 'rm -rf "$PWD"', 'rm -r "$(git rev-parse --git-dir)" .git'])
def test_a_worktree_that_lost_its_git_file_or_its_folder_is_mended_and_lands(repo, start, loss):
    repo.sh("git worktree add -q ../unplugged -b mine; mv ../unplugged ../elsewhere")
    land(reopen(start("one", f"{commit('a')}; {loss}")))
    assert "a" in repo.files() and "unplugged" in repo.sh("git worktree list")


def test_a_worktree_that_starts_during_a_rebase_lands_on_that_branch_once_it_is_over(repo, start):
    repo.sh(f"{commit('a', 'one')}; {commit('b', 'two')}; ! git rebase -q --force-rebase --exec false HEAD~2")
    worktree = start("one", commit("w", "work"))
    repo.sh("git commit -q --amend -m reworded; : > .git/rebase-merge/git-rebase-todo; git rebase --continue")
    land(worktree)
    assert subjects(repo, "main") == ["work", "reworded", "first"]


def test_a_submodules_commit_is_not_lost_by_putting_the_submodule_away(repo, start):
    repo.sh("git config --global protocol.file.allow always; git clone -q . ../lib")
    repo.sh('git submodule -q add "$PWD/../lib" lib; git commit -qm lib')
    assert remove(start("idle", "git submodule -q update --init")) is None
    work = f"git submodule -q update --init; (cd lib; {commit('fix')}); git commit -qam bump; "
    work += "git submodule -q deinit -f lib"
    with pytest.raises(Unfit, match="pushed first"):
        land(worktree := start("one", work))
    assert not removal.clear(removal.shelve(worktree, repo.path.parent / "kept")).gone


@pytest.mark.parametrize("place", [".", "deps"])
def test_an_ignored_folder_that_was_moved_into_a_worktree_outlives_it(repo, start, place):
    repo.commit({".gitignore": "data\ndeps\n"})
    repo.write({"data/only.csv": "1", "deps/lib": "lib"})
    assert remove(start("one", f"sleep 0.02; mv ../../my*/data {place}", ["deps"])) is None
    assert len(list(repo.path.parent.rglob("only.csv"))) == 1


def test_a_merge_that_holds_work_of_its_own_is_not_rebased_away(repo, start):
    worktree = start("one", commit("w"))
    repo.sh(commit("a"))
    repo.sh(f"git merge -q --no-commit main; {commit('fix')}", worktree.folder)
    repo.sh(commit("b"))
    with pytest.raises(Unfit, match="merge with changes of its own"):
        land(worktree)


def test_a_private_file_stays_private_under_its_new_name(repo, start):
    repo.sh("chmod 600 README.md")
    land(start("one", "git mv README.md moved; git commit -qm moved"))
    assert repo.files() == {"moved": (b"hello\n", 0o600)}


def test_worktrees_come_and_go_side_by_side(repo):
    def come_and_go(number):
        worktree = create(repo.path, repo.path.parent / "trees" / str(number), f"neta/{number}")
        files = sorted(os.listdir(worktree.folder))
        delete(require_git(repo.path), worktree.folder)
        return files

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(come_and_go, range(36))) == [sorted(os.listdir(repo.path))] * 36
    assert not (repo.path / ".git/worktrees").exists()


def test_a_worktree_that_a_crash_left_empty_is_filled(repo, start):
    worktree = start("a")
    repo.sh(f"git worktree remove {worktree.folder} && git worktree add -q --no-checkout {worktree.folder} neta/a")
    reopen(worktree)
    assert repo.sh("git status --porcelain", worktree.folder) == "" and len(os.listdir(worktree.folder)) > 1


def test_what_is_dirty_as_git_wrote_it_is_told_from_what_changed_afterwards(repo):
    repo.commit({"crlf": "a\r\n", "plain": "a\n"})
    repo.sh("echo 'crlf text' > .gitattributes; git add .gitattributes; git commit -qm attributes")
    git = require_git(worktrees.create(repo.path, repo.path.parent / "own", "own").folder)
    moment, later = worktrees.checked_out_at(git), git.root / "plain"
    repo.sh("git read-tree HEAD", git.root)  # or git compares the content only of files from the index's own second
    until(lambda: later.write_text("b\n") and later.stat().st_ctime_ns > moment, "the disk's clock moving on")
    (git.root / "new").touch()
    assert worktrees.dirty_since_checkout(git, moment) == {"crlf"}


@pytest.mark.parametrize(
    ("setting", "looks"),
    [
        (":", False),
        ("git config core.autocrlf false; echo '* diff=python' > .gitattributes", False),
        ("git config core.autocrlf input", True),
        ("git config core.ignoreCase true", True),
        ("echo '* eol=lf' > deep/.gitattributes", True),
        ("mkdir -p .git/info; echo 'deep/* filter=any' > .git/info/attributes", True),
        ("echo 'file ident' > ../own.rules; git config core.attributesFile \"$PWD/../own.rules\"", True),
    ],
)
def test_a_new_worktree_is_read_again_only_if_git_may_have_converted_a_file(repo, setting, looks):
    repo.commit({"deep/file": "a\n"})
    repo.sh("git config core.ignoreCase false; git config core.precomposeUnicode false")
    repo.sh(f"{setting}; git add .; git commit -q --allow-empty -m rules")
    git = require_git(worktrees.create(repo.path, repo.path.parent / "own", "own").folder)
    (planted := git.root / "planted").touch()
    assert worktrees.dirty_since_checkout(git, planted.stat().st_ctime_ns) == ({"planted"} if looks else set())


@pytest.mark.parametrize(("setting", "in_parallel"), [(":", True), ("git config checkout.workers 1", False)])
def test_a_checkout_is_parallel_unless_the_user_has_chosen(repo, monkeypatch, setting, in_parallel):
    repo.commit({f"file{number}": str(number) for number in range(200)})
    repo.sh(setting)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setenv("GIT_TRACE", str(trace := repo.path.parent / "trace"))
    folder = worktrees.create(repo.path, repo.path.parent / "own", "own").folder
    assert ("checkout--worker" in trace.read_text(), repo.sh("git status --short", folder)) == (in_parallel, "")


@pytest.mark.parametrize(
    ("work", "kept"),
    [("true", False), ("touch new", True), (commit("a"), True), (f"git checkout -q --detach; {commit('a')}", True)],
)
def test_an_unrecorded_worktree_is_cleared_only_if_nobody_has_used_it(repo, start, work, kept):
    worktree = start("one", work)
    removal.clear_unused(repo.git, worktree.folder, worktree.branch)
    assert (worktree.folder.exists(), bool(repo.git.commit_of(worktree.branch))) == (kept, kept)


def test_a_deletion_that_is_cut_short_leaves_no_worktree_with_half_its_files(repo, start, monkeypatch):
    worktree = start("one")

    def cut_short(folder, remove=shutil.rmtree, **_):
        if (folder / "README.md").exists():
            (folder / "README.md").unlink()
            raise KeyboardInterrupt
        remove(folder, ignore_errors=True)

    with monkeypatch.context() as crash, pytest.raises(KeyboardInterrupt):
        crash.setattr("shutil.rmtree", cut_short)
        delete(repo.git, worktree.folder)
    assert repo.sh("git status --short", reopen(worktree).folder) == ""
