import os
import subprocess
import sys

import pytest

from fixtures.needs import skip
from neta.base.errors import Refused
from neta.confine.sandbox import detect
from neta.repo import copying
from neta.repo.environment import own_environment
from neta.repo.trial import throwaway_copy

LOOK = "git status --short --branch; git log --oneline; git describe --tags; cat README.md"


def test_the_copy_looks_like_the_original_and_is_gone_afterwards(repo):
    repo.commit({".gitignore": "deps\nbuild\n", "sub/file": "", "deleted": ""})
    repo.write({"README.md": "edited", "loose": "", "staged": "", "deps/lib": "", "build/out": "", "deleted": None})
    repo.sh("git add staged; git tag v1; git update-index --split-index; mkfifo deps/pipe")
    with throwaway_copy(repo.path / "sub", ["deps"]) as copy:
        assert repo.sh(LOOK, copy.root) == repo.sh(LOOK)
        assert (copy.cwd.name, (copy.root / "deps/lib").exists(), (copy.root / "build").exists()) == (
            "sub",
            True,
            False,
        )
        repo.sh("mkdir -p locked/in; chmod 0 locked", copy.root)
    assert not copy.root.parent.exists()


def test_nothing_done_in_a_copy_of_a_linked_worktree_reaches_the_original(repo):
    repo.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib")
    repo.sh("git remote add origin ../lib; git worktree add -q ../linked -b linked")
    repo.sh('ln -s "$PWD/README.md" absolute; ln -s "../${PWD##*/}/README.md" roundabout; ln -s ../lib outside')
    before = repo.state(), repo.sh("git -C lib log --oneline; git config -l")
    wreck = "git commit -qam x --allow-empty; git branch -f other; git config a.b c; git gc -q --prune=now; ! git push"
    with throwaway_copy(repo.path) as copy:
        repo.sh(f"echo x > absolute; echo y > roundabout; ls outside/README.md; {wreck}; cd lib; {wreck}", copy.root)
    with throwaway_copy(repo.path.parent / "linked") as copy:
        repo.sh(wreck, copy.root)
    assert (repo.state(), repo.sh("git -C lib log --oneline; git config -l")) == before
    repo.sh("git fsck")


def test_its_environment_has_nothing_that_leads_git_back(repo):
    with throwaway_copy(repo.path) as copy:
        env = own_environment(
            {**os.environ, "GIT_DIR": str(repo.path / ".git")},
            repo.path,
            copy.root,
            copy.cwd,
            repo.path.parent / "python",
        ).variables
        found = subprocess.check_output(["git", "rev-parse", "--absolute-git-dir"], cwd=copy.cwd, env=env, text=True)
        assert found == f"{copy.root}/.git\n"


def test_it_works_from_inside_the_sandbox(repo):
    if not detect().enforced:
        skip("this machine has no sandbox")
    repo.sh("echo edited > README.md")
    script = (
        "import pathlib, subprocess\nfrom neta.repo.trial import throwaway_copy\n"
        "with throwaway_copy(pathlib.Path.cwd()) as copy:\n"
        "    subprocess.run('git commit -qam x && git show HEAD:README.md', shell=True, cwd=copy.cwd)"
    )
    assert (
        subprocess.check_output(detect().wrap([sys.executable, "-c", script], [repo.path]), cwd=repo.path)
        == b"edited\n"
    )


@pytest.mark.parametrize("prepare", ["rm -rf .git", "rm -rf .git; git init -q", "git switch -q --detach"])
def test_a_folder_that_holds_the_copy_itself_is_copied_once(repo, prepare):
    repo.sh(f"{prepare}; mkdir tmp")
    with throwaway_copy(repo.path, parent=repo.path / "tmp") as copy:
        assert list(copy.root.rglob("README.md")) == [copy.root / "README.md"]


def test_a_tree_past_the_limit_is_refused_and_leaves_nothing(repo, tmp_path):
    repo.sh(f"truncate -s {copying.BYTE_LIMIT + 1} huge; mkdir ../copies")
    with pytest.raises(Refused, match="too large"), throwaway_copy(repo.path, parent=tmp_path / "copies"):
        pass
    assert os.listdir(tmp_path / "copies") == []
