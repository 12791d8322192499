"""Whose commit, and whose file, when a writer and a person share a checkout."""

import pytest

from neta.repo.handoff import of_stretch


def commit(name):
    return f"echo {name} > {name}; git add {name}; git commit -qm {name} {name}"


def own(works):
    return [made.subject for work in works for made in work.commits]


@pytest.fixture
def upstream(repo):
    repo.sh("git clone -q . ../up; git remote add origin ../up; git fetch -q; git branch -qu origin/main")
    repo.sh(commit("colleague"), "../up")


@pytest.mark.parametrize(
    ("steps", "stays"),
    [
        ([("unseen", commit("p")), ("writer", commit("w"))], ["p"]),
        ([("writer", commit("w")), ("unseen", commit("p"))], ["p"]),
        ([("unseen", commit("p")), ("writer", f"{commit('w')}; git gc -q")], ["p"]),
        (
            [
                ("unseen", f"git config core.logAllRefUpdates false; rm -r .git/logs; {commit('p')}"),
                ("writer", commit("w")),
            ],
            ["p"],
        ),
        ([("writer", f"git pull -q --rebase; {commit('w')}")], ["colleague"]),
        ([("writer", f"{commit('w')}; git pull -q --rebase")], ["colleague"]),
        ([("unseen", commit("p")), ("writer", f"{commit('w')}; git pull -q --rebase")], ["colleague", "p"]),
        ([("writer", commit("w")), ("unseen", "git pull -q --rebase")], ["colleague"]),
        ([("writer", f"{commit('w')}; git fetch -q; git cherry-pick origin/main")], ["colleague"]),
        ([("writer", commit("w")), ("unseen", "echo p > p; git add p; git commit -q --amend --no-edit")], ["p"]),
        ([("writer", f"{commit('w')}; echo again >> w; git commit -qa --amend --no-edit")], []),
        (
            [
                (
                    "writer",
                    f"export GIT_AUTHOR_DATE='2001-01-01 00:00' GIT_COMMITTER_DATE='2001-01-01 00:00'; {commit('w')}",
                )
            ],
            [],
        ),
        ([("writer", f"git switch -qc side; {commit('w')}; git switch -q -; git merge -q side")], []),
        ([("writer", "git config alias.ci commit; echo w > w; git add w; git ci -qm w")], []),
    ],
)
def test_undo_takes_back_the_writers_commit_and_no_other(repo, upstream, steps, stays):
    stay = repo.stay()
    for who, command in steps:
        getattr(stay, who)(command)
    works = stay.works()
    assert own(works) == ["w"]
    repo.undo(works)
    assert (sorted(repo.files()), repo.sh("git status --short")) == (["README.md", *stays], "")


def test_a_merge_that_the_writer_made_brings_nobody_elses_work_into_its_change(repo, upstream):
    repo.undo(repo.written(f"{commit('w')}; git pull -q --no-rebase --no-edit"))
    assert sorted(repo.files()) == ["README.md", "colleague"]


@pytest.mark.parametrize(
    "work",
    [
        "echo w > w; git add w; git commit -q --amend -m changed",
        f"git reset -q --hard HEAD~; {commit('w')}",
        "git reset -q --soft HEAD~; echo w > w; git add w; git commit -qm squashed",
    ],
)
@pytest.mark.parametrize("meanwhile", [False, True])
def test_the_persons_commit_that_a_writer_rewrote_is_whole_again_after_undo(repo, work, meanwhile):
    repo.sh("true" if meanwhile else commit("p"))
    stay = repo.stay().person(commit("p") if meanwhile else "true").writer(work)
    repo.undo(stay.works())
    assert (repo.sh("git ls-tree --name-only HEAD").split(), repo.sh("git status --short")) == (["README.md", "p"], "")


def test_a_follow_up_that_amends_its_own_commit_is_still_one_change(repo):
    first = repo.written(commit("w"))
    second = repo.stay(first).writer("echo more >> w; git commit -qa --amend -m better").works()
    repo.undo([*first, *second])
    assert (own(second), second[0].dropped, sorted(repo.files())) == (["better"], first[0].commits, ["README.md"])


def test_a_switch_by_the_person_is_no_change_of_the_writers(repo):
    repo.sh(f"git switch -qc side; {commit('s')}; git switch -q main; {commit('m')}")
    works = repo.stay().writer(commit("w")).unseen("git switch -q side").works()
    assert [(work.branch, list(work.working)) for work in works] == [("main", ["w"]), ("side", [])]
    repo.sh("git switch -q main")
    repo.undo(works)
    assert sorted(repo.files()) == ["README.md", "m"]


@pytest.mark.parametrize(
    ("before", "meanwhile"),
    [
        ("echo mine >> README.md; echo mine > loose", "git stash -qu"),
        ("echo mine >> README.md; echo mine > loose; git stash -qu", "git stash pop -q"),
        ("echo mine >> README.md", "git commit -qam mine"),
        ("echo mine >> README.md", "git add README.md"),
        (commit("p"), "git reset -q --hard HEAD~"),
        (commit("p"), "git reset -q HEAD~"),
        (f"git switch -qc side; {commit('s')}; git switch -q main", "git merge -q --no-ff --no-commit side"),
        (f"{commit('a')}; {commit('b')}; {commit('c')}", "git bisect start HEAD HEAD~3"),
    ],
)
def test_what_the_person_does_with_git_during_a_call_is_not_the_writers(repo, before, meanwhile):
    repo.sh(before)
    stay = repo.stay().unseen(meanwhile).writer("echo w > w")
    found = stay.found()
    assert (list(found.work.working), found.work.staged, found.work.committed) == (["w"], {}, {})
    assert of_stretch(repo.git, stay.before, stay.evidence.last, found).discarded == []


@pytest.mark.parametrize("merger", ["unseen", "writer"])
@pytest.mark.parametrize("afterwards", ["true", "echo more >> s"])
def test_what_a_merge_brought_in_stays_though_it_was_begun_and_finished_in_different_calls(repo, merger, afterwards):
    repo.sh(f"git switch -qc side; {commit('s')}; git switch -q main")
    stay, theirs = repo.stay(), repo.sh("git show side:s")
    getattr(stay, merger)("git merge -q --no-ff --no-commit side").writer("echo w > w")
    getattr(stay, merger)("git commit -qm merged").writer(afterwards)
    repo.undo(stay.works())
    assert (repo.path / "s").read_text() == theirs and repo.sh("git status --porcelain") == ""


def test_in_one_file_the_persons_lines_stay_and_the_writers_go(repo):
    lines = [f"line {number}\n" for number in range(20)]
    repo.commit({"text": "".join(lines)})
    stay = repo.stay().person("sed -i 's/line 0/mine 0/' text").writer("sed -i 's/line 9/writer/' text")
    repo.undo(stay.person("sed -i 's/line 19/mine 19/' text; rm README.md").works())
    assert repo.sh("cat text; ls") == "".join(["mine 0\n", *lines[1:19], "mine 19\n", "text\n"])


def test_only_what_it_committed_or_named_is_sure(repo):
    stay = (
        repo.stay()
        .writer(f"{commit('w')}; touch swept; git add -A; git commit -qm all; touch named other")
        .person("touch note")
    )
    stay.evidence.named = ["named"]
    found = stay.found()
    assert (found.work.unsure, found.others_files) == (["other", "swept"], ["note"])


def test_an_ignored_file_that_the_person_made_meanwhile_and_the_writer_moved_stays(repo):
    repo.commit({".gitignore": ".env\n"})
    repo.undo(repo.stay().person("echo A=1 > .env").writer("mv .env dev.env").works())
    assert repo.sh("cat dev.env") == "A=1\n"


@pytest.mark.parametrize("work", ["git stash -q; git stash pop -q", "git reset -q README.md", "git reset -q"])
def test_a_commit_that_the_person_dropped_stays_dropped(repo, work):
    repo.sh(commit("secret"))
    repo.undo(repo.stay().unseen("git reset -q --hard HEAD~").writer(f"echo w >> README.md; {work}").works())
    assert repo.sh("git ls-tree --name-only HEAD; git status --short") == "README.md\n"


@pytest.mark.parametrize("work", ["sed -i 's/^0$/writer/' text; git commit -qam w", "git checkout -q text"])
def test_an_edit_that_the_person_made_after_committing_the_same_file_is_kept(repo, work):
    repo.sh("seq 0 20 > text; git add text; git commit -qm text")
    stay = repo.stay().person("echo one >> text; git commit -qam one; sed -i s/^10$/mine/ text")
    mine = repo.files()
    repo.undo(stay.writer(work).works())
    assert repo.files() == mine


@pytest.mark.parametrize(
    "work",
    [f"git merge --abort; {commit('w')}", "echo theirs > README.md; echo w > w; git add -A; git commit -qm merged"],
)
def test_the_persons_resolution_comes_back_when_a_writer_ends_their_merge(repo, work):
    repo.sh("git switch -qc side; echo s > README.md; git commit -qam s; git switch -q main")
    repo.sh("echo m > README.md; git commit -qam m; ! git merge side; echo resolved > README.md; git add .")
    repo.undo(repo.written(work))
    assert repo.sh("cat README.md; ls") == "resolved\nREADME.md\n"


@pytest.mark.parametrize("first", ["true", commit("own")])
def test_a_fixup_that_was_folded_into_an_earlier_commit_is_still_the_writers(repo, first):
    repo.sh(f"GIT_AUTHOR_DATE='2001-01-01 00:00'; export GIT_AUTHOR_DATE; {commit('p')}")
    fold = "git commit -q --fixup HEAD; GIT_SEQUENCE_EDITOR=: git rebase -qi --autosquash --root"
    repo.undo(repo.written(f"{first}; echo w > w; git add w; {fold}"))
    assert (sorted(repo.files()), repo.sh("git status --short")) == (["README.md", "p"], "")


def test_what_undo_cannot_bring_back_is_named(repo):
    repo.commit({".gitignore": "*.env\n"})
    repo.sh("touch a.env b.env; git branch draft; echo mine >> README.md; git stash -q")
    stash = repo.sh("git rev-parse stash")[:10]
    stay = repo.stay().writer("git stash drop -q; git branch -qD draft; rm a.env; echo x > b.env")
    found = of_stretch(repo.git, stay.before, stay.evidence.last, stay.found())
    assert (found.losses, found.vanished, found.overwritten) == (
        [f"the stash {stash}", "the branch draft"],
        ["a.env"],
        ["b.env"],
    )
