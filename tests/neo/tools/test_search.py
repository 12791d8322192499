import pytest

from fixtures.model import call
from neta.base.errors import Refused
from neta.neo.config.model import Config
from neta.neo.tools.listing import listing
from neta.neo.tools.search import SearchFiles, search
from neta.neo.tools.workspace import WorkspaceBounds

FILES = {
    "a.py": "class Apple:\r\n    items[0] = f(x)\r\nabc a|b\r\n",
    "src/b.js": "class Pear {}\n",
    "src/deep/c.py": "class Plum: ...\n",
    "app/[id].tsx": "",
    "out/d.py": "class Ignored: ...\n",
    ".gitignore": "out\n",
}


@pytest.fixture
def workspace(inside):
    for name, text in FILES.items():
        (inside.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (inside.repo / name).write_bytes(text.encode())
    return WorkspaceBounds(inside.repo, Config(), inside.root / "logs")


@pytest.mark.parametrize(
    ("query", "options", "places"),
    [
        ("items[0]", {}, "a.py:2"),
        ("a.c", {}, ""),
        ("a|b", {}, "a.py:3"),
        ("class (Apple|Pear)", {}, "a.py:1 src/b.js:1"),
        ("a.c", {"regex": True}, "a.py:3"),
        (r"^class \w+:$", {"regex": True}, "a.py:1"),
        (r"Apple\|Pear", {"regex": True}, "a.py:1 src/b.js:1"),
        (r"\<abc\>", {"regex": True}, "a.py:3"),
        ("^[[:space:]]+items", {"regex": True}, "a.py:2"),
        (r"f\(x\)\nabc", {"regex": True}, "a.py:2"),
        ("f(x)\nabc", {}, "a.py:2"),
        ("= f(", {"regex": True}, "a.py:2"),
        ("apple", {"case_sensitive": True}, ""),
        ("class", {"glob": "*.{js,ts}"}, "src/b.js:1"),
        ("class", {"path": "src", "glob": "src/**/*.py"}, "src/deep/c.py:1"),
        ("class", {"path": "src/*.js"}, "src/b.js:1"),
    ],
)
def test_a_query_finds_what_was_meant(workspace, query, options, places):
    lines = search(workspace, SearchFiles(query, **options)).split("\n")
    assert " ".join(line.partition(": ")[0] for line in lines if not line.startswith(("[", "No matches."))) == places


def test_nothing_found_is_not_said_of_what_was_not_understood(workspace):
    assert search(workspace, SearchFiles("absent")) == "No matches."
    assert "taken literally" in search(workspace, SearchFiles("a.c"))
    assert search(workspace, SearchFiles("class", glob="*.rs")).startswith("Nothing was searched")
    for asked in (
        {"query": "(unclosed", "regex": True},
        {"glob": "*.{py"},
        {"glob": "*.@(py|js)"},
        {"glob": r".*\.py$"},
    ):
        with pytest.raises(Refused):
            search(workspace, SearchFiles(**{"query": "class", **asked}))


def test_an_expression_that_would_never_end_is_stopped_and_says_so(workspace, monkeypatch):
    monkeypatch.setattr("neta.neo.tools.search.SECONDS", 0.2)
    (workspace.root / "slow").write_text("a" * 5000 + "!")
    assert search(workspace, SearchFiles("^(a|aa)+$", "slow", regex=True)).startswith("[Stopped")


def test_context_lines_keep_their_indentation_and_come_once(workspace):
    found = search(workspace, SearchFiles("Apple|items", "a.py", regex=True, context=1))
    assert found == "== a.py\n1:class Apple:\n2:    items[0] = f(x)\n3-abc a|b"


@pytest.mark.parametrize(
    ("glob", "names"),
    [
        ("**/*.{py,js}", "a.py src/b.js src/deep/c.py"),
        ("{a,src/{b,x}}.*", "a.py src/b.js"),
        ("*.js, *.md", "README.md src/b.js"),
        ("*.py,!src/**", "a.py"),
        ("src/**/deep/**/*.py", "src/deep/c.py"),
        ("src/", "src/b.js src/deep/c.py"),
        ("[id].tsx", "app/[id].tsx"),
        ("out/*.py", "out/d.py"),
        ("ROOT/src/*.js", "src/b.js"),
    ],
)
def test_a_glob_lists_what_was_meant(workspace, glob, names):
    assert listing(workspace, ".", glob.replace("ROOT", str(workspace.root))).split("\n") == names.split()


def test_a_glob_does_not_lead_out_of_the_workspace(workspace):
    with pytest.raises(Refused, match="outside the workspace"):
        listing(workspace, ".", "../*")


def test_a_wrong_path_gets_the_likely_one_and_a_folder_its_files(turn, workspace):
    wrong, folder = turn(call("read_file", path="c.py"), call("read_file", path="src/deep")).results
    assert "Did you mean src/deep/c.py?" in wrong and folder.endswith("\nsrc/deep/c.py")
