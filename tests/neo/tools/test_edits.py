"""Forgiving edits, batches, and what keeps a write off the person's work."""

import random

import pytest

from fixtures.model import call
from neta.base.errors import Refused
from neta.neo.tools.matching import edited

READ = call("read_file", path="README.md")
WRITE = call("write_file", path="README.md", content="the model's\n")


@pytest.mark.parametrize(
    ("text", "old", "new", "after"),
    [
        (
            "def f():  \r\n\treturn 1\r\n",
            "def f():\n\treturn 1",
            "def f():\n\treturn 2",
            "def f():  \r\n\treturn 2\r\n",
        ),
        ("a\nb\n", "a  \nb ", "a  \nc ", "a\nc\n"),
        ("It’s “one” — no\u00a0more", 'It\'s "one" - no more', 'It\'s "two" - no more', "It’s “two” — no\u00a0more"),
        ('x = "a"', "x = “a”", "x = “b” + ‘c’", "x = \"b\" + 'c'"),
        ("it’s it's", "it's", "X", "it’s X"),
        ("a  \n\nb", "\n\nb ", "\n\nc ", "a  \n\nc"),
    ],
)
def test_an_edit_overlooks_trailing_spaces_and_typography_and_keeps_the_files_own(text, old, new, after):
    assert edited(text, old, new, every=False) == (after, 1)


@pytest.mark.parametrize(("text", "old"), [("a’b a‘b", "a'b"), ("x \ny x\t\ny", "x\ny"), ("return 12", "return 1 ")])
def test_forgiveness_never_guesses(text, old):
    with pytest.raises(Refused, match=r"2 places|not found"):
        edited(text, old, "z", every=False)


def test_a_forgiven_edit_changes_only_the_word_that_was_meant():
    chance = random.Random(4)
    for _ in range(300):
        lines = [f"w{n} {chance.choice('“’–x')} v{n}{chance.choice(['', ' ', chr(9) + ' '])}" for n in range(6)]
        text = chance.choice(["\n", "\r\n"]).join(lines)
        old = "\n".join(line.rstrip() for line in lines[1:5]).translate(str.maketrans("“’–", "\"'-"))
        word = f"{chance.choice('wv')}{chance.randrange(1, 5)}"
        assert edited(text, old, old.replace(word, "new"), every=False)[0] == text.replace(word, "new")


@pytest.mark.parametrize(
    "old", ["def total(items):\n    return sum(item)", "    return summ(items) + 1", "n sum(itms)"]
)
def test_a_miss_shows_the_nearest_text(old):
    text = "x = 1\n" * 50 + "def total(items):\n    return sum(items) + 1\n" + "y = 2\n" * 50
    with pytest.raises(
        Refused, match=r"lines 5\d-53:\n(x = 1\n)?def total\(items\):\n    return sum\(items\) \+ 1\ny = 2$"
    ):
        edited(text, old, "z", every=False)


def test_a_batch_is_made_in_order_and_whole_or_not_at_all(turn, inside):
    edits = [{"old": "hello", "new": "a a"}, {"old": "a", "new": "b", "all": True}]
    played = turn(
        call("edit_file", path="README.md", edits=[*edits, {"old": "absent", "new": ""}]),
        call("edit_file", path="README.md", edits=edits),
        call("edit_file", path="README.md", old="b b"),
    )
    assert "edit 3" in played.results[0] and played.failed == [True, False, True]
    assert inside.sh("cat README.md") == "b b\n"


def saving(inside, then):
    return lambda _: inside.sh("echo mine >> README.md") or then


@pytest.mark.parametrize(
    "between",
    [
        [],
        [call("read_file", path="README.md", limit=1)],
        [call("edit_file", path="README.md", old="hello", new="bye")],
        [call("apply_patch", input="*** Begin Patch\n*** Delete File: README.md\n*** End Patch")],
    ],
    ids=["at-once", "after-a-part", "after-an-edit", "by-deleting"],
)
def test_no_write_replaces_what_the_person_saved_since_the_read(turn, inside, between):
    played = turn(READ, saving(inside, [*between, WRITE]), WRITE)
    assert "has changed" in played.results[-1] and "mine" in inside.sh("cat README.md")


def test_reading_all_of_it_again_lifts_that_even_in_pages(turn, inside):
    pages = [call("read_file", path="README.md", offset=line, limit=1) for line in (1, 2)]
    assert not any(turn(READ, saving(inside, pages[0]), pages[1], WRITE, WRITE).failed)


def test_what_an_earlier_session_of_the_same_neo_wrote_is_not_taken_for_the_persons(talk, inside):
    talk.model.plays["TASK"] = [WRITE, "ok"]
    talk("TASK", "/clear", "TASK", permissions="auto")
    assert talk.model.requests[-1].results[0].startswith("Replaced")


def test_it_holds_across_a_resume_and_for_a_file_that_was_never_read(turn, inside):
    session = turn(READ).session
    inside.sh("echo mine >> README.md")
    assert turn(WRITE, setup={"resume": session}).failed == [True]
    assert turn(saving(inside, WRITE)).failed == [True]
    assert turn(call("shell", command="echo own >> README.md"), WRITE).failed == [False, False]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [("日本", "shift_jis"), ("Привет", "koi8_r"), ("中文注释一二三", "gbk"), ("안녕하세요", "euc_kr")],
)
def test_a_file_in_an_unknown_encoding_takes_only_ascii(turn, inside, words, encoding):
    file = inside.repo / "f"
    file.write_bytes(f"# {words}\nx = 1\n".encode(encoding))
    played = turn(
        *(call("edit_file", path="f", old="x = 1", new=new) for new in ("x = 'é'", f"x = '{words}'", "x = 2")),
        call("write_file", path="f", content="é"),
    )
    assert played.failed == [True, True, False, True] and file.read_bytes().decode(encoding) == f"# {words}\nx = 2\n"


def test_an_encoding_that_shows_only_late_in_a_file_is_read_and_kept(turn, inside):
    (inside.repo / "f").write_bytes(b"line\n" * 20_000 + b"caf\xe9\n")
    played = turn(call("read_file", path="f", offset=20_001), call("edit_file", path="f", old="café", new="thé"))
    assert played.results[0] == "café" and (inside.repo / "f").read_bytes().endswith(b"th\xe9\n")


def test_a_file_seen_by_cat_is_safe_across_a_resume_and_during_a_long_command(turn, inside, monkeypatch):
    session = turn(call("shell", command="cat README.md")).session
    monkeypatch.setattr("neta.neo.tools.known_files.BRIEF_SECONDS", 0)
    inside.sh("echo mine >> README.md")
    assert turn(WRITE, setup={"resume": session}).failed == [True]
    assert turn(call("shell", command="echo as if by hand >> README.md"), WRITE).failed == [False, True]
