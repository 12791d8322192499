"""A working tree, carried to another repository."""

import pytest

from neta.repo import transfer, worktrees
from neta.repo.git import require_git


@pytest.fixture
def carry(repo, tmp_path):
    """Sends a folder's state to a worktree of an empty repository, and gives that and the objects that it took."""
    repo.sh(f"git init -q {tmp_path}/far")
    far, tree = require_git(tmp_path / "far"), tmp_path / "tree"

    def send(write):
        (pack := tmp_path / "pack").write_bytes(b"")
        write(pack)
        transfer.unpack(far, pack, loose=False)
        return int.from_bytes(pack.read_bytes()[8:12])

    def carry(folder=repo.path):
        git = require_git(folder)
        state, tips, shallow = transfer.read_state(git), transfer.tips(far), transfer.shallow_commits(far)
        sent = send(lambda pack: transfer.pack_commits(git, [state.head], tips, shallow, pack))
        sent += send(lambda pack: transfer.pack_files(git, state, None, pack)) if state.files else 0
        if cut := transfer.present(far, transfer.shallow_commits(git)):
            (far.git_dir / "shallow").write_text("\n".join(cut) + "\n")
        transfer.require_whole(far, state, [])
        if not tree.exists():
            worktrees.check_out(far, tree, tree, ("-b", "w", state.head), ())
        there = require_git(tree)
        transfer.take_on(there, transfer.read_state(there), state, "w")
        assert transfer.read_state(there).matches(state)
        return tree, sent

    return carry


def test_only_what_the_other_side_lacks_is_sent(repo, carry):
    repo.sh("for n in $(seq 50); do echo $n > f$n; done; git add .; git commit -qm many")
    assert carry()[1] > 50 and carry()[1] == 0
    repo.sh("echo more >> f1; git commit -qam one")
    assert carry()[1] == 3
    repo.sh("echo draft > f2")
    assert carry()[1] == 2


def test_every_kind_of_uncommitted_change_arrives_and_goes_again(repo, carry):
    repo.sh("mkdir d; touch d/x f gone; git add .; git commit -qm base")
    repo.sh(
        "rm -r d f gone; touch d; mkdir f; echo y > f/y; ln -s f/y link; touch \"$(printf 'odd\\377\\n.')\"; chmod +x d"
    )
    listing = "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort | grep -av '^\\. ' | od -c"
    assert repo.sh(listing, carry()[0]) == repo.sh(listing)
    repo.sh("git reset -q --hard; git clean -qfd")
    assert repo.sh(listing, carry()[0]) == repo.sh(listing)


def test_a_shallow_clone_is_carried_and_so_is_an_older_branch_once_it_is_deepened(repo, carry, tmp_path):
    repo.sh("git branch old; for n in 1 2 3; do echo $n > n; git add n; git commit -qm $n; done")
    repo.sh(f"git clone -q --depth 1 'file://{repo.path}' {tmp_path}/clone")
    assert repo.sh("git log --format=%s", carry(tmp_path / "clone")[0]) == "3\n"
    repo.sh("git checkout -q old; touch other; git add other; git commit -qm other")
    assert repo.sh("git log --format=%s", carry()[0]) == repo.sh("git log --format=%s")
