import pytest

from neta.base.files import decode
from neta.base.text import clip, one_line, plain


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_is_the_same_however_it_was_saved(encoding):
    assert decode("größe – one\r\ntwo\r".encode(encoding)) == "größe – one\ntwo\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("text", ["café", "£5", "{}", "ÄÖÜäöüß", "", "\x1b[31mé", "# coding: latin-1\né"])
def test_a_short_or_odd_text_is_not_taken_for_another_encoding(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_stray_nul_does_not_make_utf8_into_utf16():
    assert decode(b"- one two!\0\n") == "- one two!\0\n"


@pytest.mark.parametrize(
    "sequence", ["\x1b[2J", "\x1b]52;c;aGk=\x07", "\x1bPq\x1b\\", "\x9b31m", "\x1b", "\r", "\x08", "\u202e"]
)
def test_nothing_that_drives_a_terminal_survives(sequence):
    assert plain(f"a{sequence}\tb\n") == "a\tb\n" and one_line(f"a{sequence}\n b") == "a b"


def test_a_clipped_text_keeps_both_ends_and_says_what_is_missing():
    text = clip("start" + "x" * 1000 + "end", 30)
    assert text.startswith("start") and text.endswith("end") and "978 characters left out" in text
