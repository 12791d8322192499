import os
import subprocess
import sys

import pytest

from fixtures.needs import skip
from neta.base.errors import Refused
from neta.confine.sandbox import detect
from neta.repo import copying, reuse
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


EVERYTHING = (
    "find . -name .git -prune -o \\( -type d -printf '%p %m\\n' -o -type l -printf '%p %l\\n' "
    "-o -printf '%p %m %n %T@ ' -exec cksum {} \\; \\) | sort; ls -A .. ; git status --short --branch; git for-each-ref"
)
SAME_SIZE_AND_DATE = "touch -r sub/a ../date; echo X > sub/a; touch -r ../date sub/a"
CHANGES = [
    SAME_SIZE_AND_DATE,
    "chmod +x sub/a; rm sub/deep/b; mkdir -p build/empty new; touch build/out new/file sub/deep/more",
    "rm -r sub; echo now a file > sub",
    "rm sub/a; mkdir sub/a; touch sub/a/inside",
    "mv sub ../moved; ln -s ../moved sub; git rm -qr --cached sub",
    "mv sub/a swap; mv sub/deep/b sub/a; mv swap sub/deep/b",
    "echo loose >> .gitignore",
    "git rm -q README.md; git commit -qm gone; git tag v2; git switch -qc other",
    "git init -q loose; git -C loose commit -q --allow-empty -m inner",
]
ONLY_IN_A_COPY = [
    "chmod 0 sub/deep; chmod 500 sub",
    "ln sub/a ../link; touch ../.neta-stamps.json",
    'mv "$PWD" ../aside; ln -s "$ORIGINAL" "$PWD"',
]


@pytest.fixture
def spare(repo, tmp_path, monkeypatch):
    monkeypatch.setattr(reuse, "SETTLED_SECONDS", -60)
    repo.commit({".gitignore": "deps\nbuild\n", "sub/a": "a\n", "sub/deep/b": "b\n", "still": ""})
    repo.write({"loose/file": "", "deps/lib": ""})
    (tmp_path / "spare").mkdir()
    return tmp_path / "spare"


def try_in(repo, spare, command, copied=("deps",), deserted=True):
    with throwaway_copy(repo.path, copied, repo.path.parent, spare) as copy:
        copy.deserted = deserted
        return repo.sh(command, copy.root, {"ORIGINAL": str(repo.path)})


def identity(repo, spare, **options):
    return try_in(repo, spare, "stat -c '%i %z' still", **options)


@pytest.mark.parametrize(
    ("in_copy", "in_original"), [*((c, ":") for c in CHANGES + ONLY_IN_A_COPY), *((":", c) for c in CHANGES)]
)
def test_a_copy_that_starts_from_the_last_one_is_just_like_a_fresh_one(repo, spare, in_copy, in_original):
    try_in(repo, spare, in_copy)
    repo.sh(in_original)
    before = repo.sh(EVERYTHING)
    assert try_in(repo, spare, EVERYTHING) == try_in(repo, None, EVERYTHING) == try_in(repo, spare, EVERYTHING)
    assert repo.sh(EVERYTHING) == before


def test_untouched_files_are_handed_on_but_not_those_that_are_no_longer_asked_for(repo, spare):
    assert identity(repo, spare) == identity(repo, spare)
    assert "deps" not in try_in(repo, spare, "ls", copied=[])


def test_a_file_that_has_only_just_changed_is_not_handed_on(repo, spare, monkeypatch):
    monkeypatch.setattr(reuse, "SETTLED_SECONDS", 3600)
    assert identity(repo, spare) != identity(repo, spare)


@pytest.mark.parametrize("stamps", ["", "[]", '{"format": 2}', '{"format": 1, "source": "/", "umask": 18}'])
def test_a_spare_copy_that_cannot_be_vouched_for_is_not_used(repo, spare, stamps):
    first = identity(repo, spare)
    (spare / "copy/.neta-stamps.json").write_text(stamps)
    assert identity(repo, spare) != first
    assert not list(repo.path.parent.glob("neta-try-*"))


def test_two_copies_at_once_share_nothing_and_leave_one_spare(repo, spare):
    try_in(repo, spare, ":")
    with throwaway_copy(repo.path, (), repo.path.parent, spare) as copy:
        copy.deserted = True
        try_in(repo, spare, "echo changed > sub/a")
        assert (copy.root / "sub/a").read_text() == "a\n"
    assert os.listdir(spare) == ["copy"] and not list(repo.path.parent.glob("neta-try-*"))


def test_a_virtual_environment_that_is_handed_on_leads_to_the_new_copy(repo, spare):
    repo.write({"deps/pyvenv.cfg": "", "deps/bin/tool": f"#!{repo.path}/deps/bin/python\n"})
    for _ in range(2):
        script, root = try_in(repo, spare, "cat deps/bin/tool; pwd -P").splitlines()
        assert script == f"#!{root}/deps/bin/python"


@pytest.mark.slow
def test_a_session_keeps_a_spare_copy_unless_a_process_lives_on_in_it_and_deletes_it_as_it_closes(world):
    leader = world.lead()
    (spare,) = world.home.glob(".neta/sessions/*/spare")
    orphan_ends = "pid=$(sh -c 'sleep 0.1 >&- & echo $!'); while kill -0 $pid; do sleep 0.01; done; touch built; exit 3"
    assert world.run("neta", "try", "--", "sh", "-c", orphan_ends).returncode == 3
    assert os.listdir(spare) == ["copy"]
    assert world.sh("neta try -- sh -c 'ls; setsid sleep 600 >&- 2>&- &'") == "README.md\n"
    assert os.listdir(spare) == []
    world.sh("neta try -- true")
    leader.close()
    world.sh("neta try -- true")
    assert not list(spare.parent.glob("spare*")) and not list(world.root.glob("tmp/neta-try-*"))
