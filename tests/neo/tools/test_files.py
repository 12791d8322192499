import codecs
import os

import pytest

from fixtures.model import call
from fixtures.neo import Recorder


def edit(old, new, path="f", **more):
    return call("edit_file", path=path, old=old, new=new, **more)


@pytest.mark.parametrize(
    ("mark", "encoding", "end"),
    [
        (b"", "utf-8", "\n"),
        (b"", "utf-8", "\r"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
        (codecs.BOM_UTF32_LE, "utf-32-le", "\n"),
        (b"", "utf-16-le", "\r\n"),
        (b"", "cp1252", "\r\n"),
    ],
)
def test_a_file_is_read_searched_and_changed_in_its_own_encoding(turn, inside, mark, encoding, end):
    def saved(text):
        return mark + text.replace("\n", end).encode(encoding)

    for name in "fg":
        (inside.repo / name).write_bytes(saved("größe\nb\nc"))
    reads = [call("read_file", path="f"), call("search_files", query="GRÖßE", path="f")]
    played = turn([*reads, edit("größe\nb", "é\nx\ny"), call("write_file", path="g", content="ü\n")])
    assert sorted(played.results[:2]) == ["f:1: größe", "größe\nb\nc"]
    assert ((inside.repo / "f").read_bytes(), (inside.repo / "g").read_bytes()) == (saved("é\nx\ny\nc"), saved("ü\n"))


def test_an_edit_touches_no_other_byte(turn, inside):
    (inside.repo / "f").write_bytes(b"\xc3\xa9\xff\r\none\ntwo\r\n")
    turn(edit("one", r"\1 \g<0>"))
    assert (inside.repo / "f").read_bytes() == b"\xc3\xa9\xff\r\n\\1 \\g<0>\ntwo\r\n"


def test_an_edit_keeps_mode_and_both_kinds_of_link(turn, inside):
    inside.sh("echo a > f; chmod 750 f; ln -s f soft; echo a > g; ln g hard")
    turn([edit("a", "b", "soft"), edit("a", "c", "g")])
    assert inside.sh("cat f hard; readlink soft; ls -A") == "b\nc\nf\n.git\nREADME.md\nf\ng\nhard\nsoft\n"
    assert (inside.repo / "f").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("content", "step", "words"),
    [
        (b"x\nx\n", edit("x", "y"), "2 places (lines 1, 2). Add surrounding text, or set all=true.\n1:x\n2:x"),
        (b"aaa", edit("aa", "b"), "2 places"),
        (b"\tif x:\n", edit("    if x:", "y"), "indentation"),
        (b"x", edit("", "y"), "empty"),
        (b"caf\xe9", edit("caf", "日本"), "cp1252"),
        (b"\x00\x01\x02x", edit("x", "y"), "binary"),
    ],
)
def test_an_edit_that_cannot_be_exact_changes_nothing(turn, inside, content, step, words):
    (inside.repo / "f").write_bytes(content)
    assert words in turn(step).results[0] and (inside.repo / "f").read_bytes() == content


def test_all_replaces_every_match(turn, inside):
    (inside.repo / "f").write_text("x x")
    assert "2 places" in turn(edit("x", "y", all="true")).results[0] and (inside.repo / "f").read_text() == "y y"


def test_a_file_that_changes_during_the_approval_is_not_overwritten(turn, inside):
    watcher = Recorder(lambda: inside.sh("echo mine >> README.md") or "once")
    played = turn(edit("hello", "bye", "README.md"), permissions="ask", watcher=watcher)
    assert "-hello\n+bye" in watcher.asked[0].diff.unified()
    assert "changed" in played.results[0] and inside.sh("cat README.md") == "hello\nmine\n"


def test_a_failed_write_leaves_the_old_file_and_no_draft(turn, inside, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.replace", full)
    assert "No space" in turn(edit("hello", "bye", "README.md")).results[0]
    assert inside.sh("git status --short") == ""


def test_no_path_leads_out_of_the_workspace_without_full_access(turn, inside):
    inside.sh("echo private > ../out; mkdir ../repo2; ln -s ../out link; ln -s ../new dangling; ln -s .. up; git add .")
    steps = [
        *(
            call("read_file", path=path)
            for path in ("../out", "link", "up/out", str(inside.root / "out"), "~/.gitconfig")
        ),
        *(call("write_file", path=path, content="x") for path in ("dangling", "../repo2/a", "none/../../new")),
        call("list_files", path="up"),
    ]
    played = turn(steps, call("search_files", query="priv"))
    assert (
        all("outside the workspace" in result for result in played.results[:-1]) and played.results[-1] == "No matches."
    )
    assert not (inside.root / "new").exists()
    assert turn(call("read_file", path="link"), full_access=True).results == ["private"]


def test_what_is_no_text_file_is_refused_at_once(turn, inside):
    os.mkfifo(inside.repo / "pipe")
    inside.sh("ln -s loop loop")
    paths = ("pipe", "absent", "loop", "a\0b", "x" * 5000, "README.md/a")
    steps = [
        *(call("read_file", path=path) for path in paths),
        *(call("write_file", path=p, content="") for p in ("pipe", ".")),
    ]
    assert turn(steps).failed == [True] * 8


def test_a_long_file_is_read_in_pages_that_miss_nothing(turn, inside):
    lines = [f"line {number}" for number in range(1, 2501)]
    (inside.repo / "f").write_text("\n".join([*lines, "x" * 2_000_000]))
    first, second, past = turn(*(call("read_file", path="f", offset=offset) for offset in (1, 2001, 9000))).results
    assert first.split("\n")[:-1] == lines[:2000] and "of 2501. There is more: continue with offset=2001" in first
    assert second.split("\n")[:-1] == lines[2000:] and "1,996,000 more characters" in second
    assert "2501 lines" in past


def test_a_negative_offset_counts_from_the_end(turn, inside):
    (inside.repo / "f").write_text("a\r\nb\r\nc\r\n", "utf-16")
    assert turn(*(call("read_file", path="f", offset=offset) for offset in (-2, -9))).results == ["b\nc", "a\nb\nc"]


def test_listing_and_search_leave_out_what_git_ignores_unless_pointed_at_it(turn, inside):
    inside.sh("mkdir -p src/deep out; echo out > .gitignore; echo hello | tee src/deep/a.py out/b.py")
    (inside.repo / "binary").write_bytes(b"hello\0\1")
    played = turn(
        call("list_files", pattern="**/*.py"),
        call("search_files", query="hello"),
        call("search_files", query="hello", path="out"),
        call("search_files", query="hello", max_results=1),
    )
    assert played.results[:3] == ["src/deep/a.py", "README.md:1: hello\nsrc/deep/a.py:1: hello", "out/b.py:1: hello"]
    assert "more than 1" in played.results[3]


def test_a_large_tree_is_listed_by_folder_and_works_without_git(turn, inside):
    inside.sh("rm -rf .git; mkdir many; cd many; touch $(seq 400)")
    assert turn(call("list_files")).results == ["README.md\nmany/ (400 files)"]


def test_a_folders_name_is_not_made_into_a_file(turn, inside):
    assert turn(call("write_file", path="src/", content="")).failed == [True] and not (inside.repo / "src").exists()
