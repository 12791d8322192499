import os
import time

import pytest
from pydantic import ValidationError

from fixtures.needs import skip
from neta.base.errors import Refused
from neta.repo import capture, objects
from neta.repo.diff import diff
from neta.repo.git import Git
from neta.repo.handoff import compare
from neta.repo.snapshot import Snapshot, snapshot

STORED = """{"version":1,"head":"f0dfb31c85b4f159accf55fff9ffd5885d4643fd","branch":"main","operation":null,"files":{
"new.py":["","","100644 587be6b4c3f93f93c489c0111bba5596147a26cb"],"big.bin":["","","~0123456789abcdef"]}}"""


def test_the_first_stored_format_still_opens_and_a_newer_one_does_not():
    assert Snapshot.model_validate_json(STORED).dirty == ["new.py", "big.bin"]
    with pytest.raises(ValidationError):
        Snapshot.model_validate_json(STORED.replace('"version":1', '"version":3'))


def test_there_is_none_outside_a_repository_or_without_git(repo, tmp_path, monkeypatch):
    assert snapshot(tmp_path) is None
    assert snapshot(repo.path / "deleted") is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert snapshot(repo.path) is None


def test_a_damaged_repository_is_refused_in_gits_words(repo):
    repo.sh("echo garbage > .git/index")
    with pytest.raises(Refused, match="index"):
        snapshot(repo.path)


def test_it_works_before_the_first_commit(repo):
    repo.sh("rm -rf .git; git init -q")
    before, after = repo.span("git add . && git commit -qm root")
    assert (before.head, before.dirty) == (None, ["README.md"])
    assert [commit.subject for commit in compare(repo.path, before, after).commits] == ["root"]


def test_a_subfolder_and_a_linked_worktree_each_see_their_own_whole_tree(repo):
    repo.sh("mkdir sub; touch top; git worktree add -q ../linked -b linked; touch ../linked/other")
    assert snapshot(repo.path / "sub").dirty == ["top"]
    linked = snapshot(repo.path.parent / "linked")
    assert (linked.branch, linked.dirty) == ("linked", ["other"])


def test_variables_that_point_at_another_repository_are_ignored(repo, tmp_path, monkeypatch):
    repo.sh("touch mine; git init -q ../other")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    assert snapshot(repo.path).dirty == ["mine"]


def test_it_leaves_no_trace_that_the_user_would_see(repo):
    repo.sh("echo s > s; git add s; git stash -q; echo a >> README.md; git add .; echo b >> README.md; touch loose")
    repo.sh("mkdir .git/hooks; cd .git/hooks; printf '#!/bin/sh\ntouch hooked' > reference-transaction; chmod +x *")
    before, log, index = repo.state(), repo.sh("git log --all"), (repo.path / ".git/index").read_bytes()
    repo.sh("touch .git/index.lock")
    assert repo.snapshot().dirty == ["README.md", "loose"]
    assert (repo.state(), repo.sh("git log --all"), (repo.path / ".git/index").read_bytes()) == (before, log, index)


def test_uncommitted_content_survives_gc_for_a_month_and_is_then_let_go(repo, monkeypatch):
    works = repo.written("echo precious > draft")
    repo.sh("rm draft; git gc -q --prune=now; git fsck")
    assert "+precious" in diff(repo.git, works)
    later = time.time() + (objects.KEEP_DAYS + 2) * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    repo.span("echo other > other")
    repo.sh("git gc -q --prune=now")
    with pytest.raises(Refused, match="30 days"):
        diff(repo.git, works)


def test_an_unchanged_tree_costs_one_git_call_even_when_dirty(repo, monkeypatch):
    repo.sh("echo a >> README.md; mkdir new; echo b > new/file")
    monkeypatch.setattr(time, "time_ns", lambda: int((time.time() + 5) * 1e9))
    before, calls, attempt = repo.snapshot(), [], Git.attempt
    monkeypatch.setattr(
        Git, "attempt", lambda git, *words, **more: calls.append(words[0]) or attempt(git, *words, **more)
    )
    assert compare(repo.path, before, snapshot(repo.path, before)).inherited == ["README.md", "new/file"]
    assert calls == ["status"]


def test_a_rewrite_of_the_same_size_and_date_is_noticed(repo):
    repo.sh("echo one > f; touch -d 2020-01-01 f")
    assert repo.handoff("echo two > f; touch -d 2020-01-01 f").left == ["f"]


def test_odd_names_are_stored_and_shown_safely(repo):
    names = ["a b", "-rf", "new\nline", '"quoted', "back\\slash", "*", ":(top)x", "é", "\x1b[2J"]
    span = repo.span(dict.fromkeys(names, "x\n"))
    left = compare(repo.path, *span).left
    assert len(left) == len(names) and all(name.isprintable() for name in left)
    assert set(span[1].by_path()) == set(names)


def test_a_name_that_is_not_utf8_survives_json(repo):
    name = os.fsdecode(b"caf\xe9")
    try:
        repo.write({name: "x"})
    except OSError:
        skip("this file system takes only UTF-8 names")
    assert (repo.snapshot().dirty, list(repo.snapshot().by_path())) == (['"caf\\351"'], [name])


def test_a_merge_in_progress_is_recorded(repo):
    repo.sh("git switch -qc side; echo a > README.md; git commit -qam a; git switch -q main")
    after = repo.span("echo b > README.md; git commit -qam b; ! git merge side")[1]
    assert (after.operation, after.dirty) == ("merge", ["README.md"])


def test_work_inside_a_submodule_shows_as_that_submodule(repo):
    repo.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib")
    assert repo.handoff("echo x >> lib/README.md").left == ["lib"]
    assert repo.handoff("touch other").inherited == ["lib"]
    assert repo.handoff("echo y >> lib/README.md").left == ["lib"]


def test_a_huge_file_and_a_crowded_folder_are_noticed_but_not_stored(repo):
    work = f"truncate -s 50G huge; mkdir -p deps/a deps/b; touch deps/{{a,b}}/{{0..{capture.FOLDER_FILES // 2}}} small"
    assert repo.handoff(work).left == ["deps/", "huge", "small"]
    handoff = repo.handoff("touch deps/a/one-more")
    assert (handoff.left, handoff.inherited) == (["deps/"], ["huge", "small"])
