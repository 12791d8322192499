import pytest

from neta.base.errors import Refused
from neta.repo.rewrite import Conflict
from neta.repo.worktrees import Behind, Worktree, create, land, rebase, remove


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
    with pytest.raises(Behind):
        land(two)
    assert rebase(two) == repo.snapshot().head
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
    ],
)
def test_nothing_lands_over_the_users_uncommitted_or_ignored_file(repo, start, mine, path):
    worktree = start("one", f"{commit('README.md')}; {commit('new')}")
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
