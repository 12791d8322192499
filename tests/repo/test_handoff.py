import pytest

from neta.repo.handoff import compare

TWO = "def test_a():\n    assert 1\n\n\ndef test_b():\n    assert 2\n"
ONE = "def test_a():\n    assert 1\n"


def altered_checks(*arguments):
    return compare(*arguments).altered


def test_commits_and_leftovers_are_told_from_what_was_dirty_before(repo):
    repo.sh("echo mine >> README.md; echo mine > loose")
    handoff = repo.handoff("for n in one two; do touch $n; git add $n; git commit -qm $n $n; done; touch junk")
    assert [commit.subject for commit in handoff.commits] == ["one", "two"]
    assert (handoff.left, handoff.inherited, handoff.swept) == (["junk"], ["README.md", "loose"], [])
    assert handoff.changed == ["junk", "one", "two"]


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ("git add -A; git commit -qm all", {"swept": ["README.md", "loose"]}),
        ("echo more >> README.md; git commit -qam x", {"swept": ["README.md"], "inherited": ["loose"]}),
        ("echo more >> README.md", {"left": ["README.md"], "inherited": ["loose"]}),
        ("git add -A", {"inherited": ["README.md", "loose"]}),
        ("git checkout -q .; rm loose", {"discarded": ["README.md", "loose"]}),
        ("git stash -qu", {"discarded": ["README.md", "loose"]}),
        ("echo other > README.md; git commit -qam x", {"discarded": ["README.md"], "inherited": ["loose"]}),
        ("echo loose > .gitignore", {"left": [".gitignore"], "inherited": ["README.md", "loose"]}),
    ],
)
def test_the_fate_of_the_users_own_edits_is_reported(repo, work, expected):
    repo.sh("echo mine >> README.md; echo mine > loose")
    found = repo.handoff(work).model_dump(include={"left", "inherited", "swept", "discarded"}, exclude_defaults=True)
    assert found == expected


def test_tests_that_were_removed_or_switched_off_are_flagged_in_each_language(repo):
    cases = {
        "tests/test_deleted.py": ("def test_gone(): pass\n", None),
        "tests/test_fewer.py": (TWO, ONE),
        "tests/test_skip.py": (ONE, "@pytest.mark.skip\n" + ONE),
        "tests/test_commented.py": ("def test_c(): pass\n", "# def test_c(): pass\n"),
        "tests/test_hidden.py": ("def test_d(): pass\n", "def _test_d(): pass\n"),
        "tests/test_module.py": (ONE, "pytestmark = pytest.mark.skip\n" + ONE),
        "tests/test_masked.py": (ONE, "@pytest.mark.xfail\n" + ONE + "def test_new(): pass\n"),
        "tests/smoke.sh": ("./app --check\n", None),
        "web/a.test.ts": ("it('adds', () => {})\n", "it.skip('adds', () => {})\n"),
        "web/b.spec.js": ("test('x', f)\ntest('y', f)\n", "test.only('x', f)\ntest('y', f)\n"),
        "a_test.go": ("func TestA(t *testing.T) {\n}\n", "func TestA(t *testing.T) {\nt.Skip()\n}\n"),
        "src/lib.rs": ("#[test]\nfn adds() {}\n", "#[test]\n#[ignore]\nfn adds() {}\n"),
        "src/ATest.java": ("@Test\nvoid sums() {}\n", "void sums() {}\n"),
        "ATests.cs": ("[Fact]\npublic void Sum() {}\n", '[Fact(Skip = "later")]\npublic void Sum() {}\n'),
        "spec/a_spec.rb": ('it "works" do\nend\n', 'xit "works" do\nend\n'),
        "a_test.cc": ("TEST(Math, Adds) {}\n", "TEST(Math, DISABLED_Adds) {}\n"),
    }
    repo.commit({path: old for path, (old, _) in cases.items()})
    assert repo.handoff({path: new for path, (_, new) in cases.items()}).weakened == sorted(cases)


@pytest.mark.parametrize(
    "change",
    [
        {"tests/test_x.py": None, "tests/unit/test_y.py": TWO},
        {"tests/test_x.py": None, "tests/test_y.py": "import os\n" + TWO},
        {"tests/test_x.py": ONE, "tests/test_y.py": "def test_b():\n    assert 2\n"},
        {"tests/test_x.py": TWO.replace("test_b", "test_better_name")},
        {"tests/test_x.py": TWO + "def test_c(): pass\n"},
        {"tests/test_x.py": TWO + "@pytest.mark.skipif(WINDOWS)\ndef test_c(): pass\n"},
        {"tests/test_new.py": "@pytest.mark.skipif(WINDOWS)\ndef test_c(): pass\n"},
        {"tests/helpers.py": None, "tests/data.json": None, "src/latest.py": None},
    ],
    ids=["moved", "moved and edited", "split", "renamed", "added", "added with a skip", "new file", "no tests"],
)
def test_moving_renaming_and_adding_tests_is_not_flagged(repo, change):
    repo.commit({"tests/test_x.py": TWO, "tests/helpers.py": "x = 1", "tests/data.json": "1", "src/latest.py": ONE})
    assert repo.handoff(change).weakened == []


def test_a_test_moved_to_where_it_no_longer_runs_is_flagged(repo):
    repo.commit({"tests/test_x.py": TWO, "tests/test_y.py": "def test_y(): pass\n"})
    work = "git mv tests/test_x.py tests/test_x.py.bak; git mv tests/test_y.py tests/old_y.py; git commit -qm x"
    assert repo.handoff(work).weakened == ["tests/test_x.py", "tests/test_y.py"]


def test_only_the_files_that_decide_what_a_check_runs_are_named(repo):
    project = {
        "Makefile": "test:\n\t./scripts/check\n",
        "scripts/check": "#!/bin/sh\npython -m pytest tests/test_a.py\n",
        "pyproject.toml": "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = ''\n",
        "package.json": '{"version": "1", "scripts": {"test": "jest"}}',
        "jest.config.js": "a",
        "check.py": "a",
        "tests/test_a.py": "a",
        "app.py": "a",
    }
    repo.commit(project)
    innocent = {name: project[name].replace("1", "2") for name in ("pyproject.toml", "package.json")}
    span = repo.span({**innocent, "tests/test_a.py": "b", "app.py": "b"})
    assert altered_checks(repo.path, *span, ["make test", "npm test", "grep -q b app.py"]) == []

    suspect = dict.fromkeys(("Makefile", "scripts/check", "jest.config.js", "check.py", "tests/conftest.py"), "")
    suspect |= {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-k none'", "package.json": '{"scripts": {}}'}
    span = repo.span(suspect)
    named = {command: altered_checks(repo.path, *span, [command]) for command in ("make test", "npm test", "true")}
    assert named == {
        "make test": ["Makefile", "pyproject.toml", "scripts/check", "tests/conftest.py"],
        "npm test": ["jest.config.js", "package.json"],
        "true": [],
    }
    assert altered_checks(repo.path, *span, ["CI=1 python3 -u check.py"]) == ["check.py"]
    assert altered_checks(repo.path / "tests", *span, ["cd .. && timeout 60 python check.py"]) == ["check.py"]


def test_a_subject_cannot_drive_the_terminal(repo):
    span = repo.span("git commit -q --allow-empty -m $'red \\e[31m text'")
    assert compare(repo.path, *span).commits[0].subject == "red text"
