"""The pure parts of the screens: wrapping, keys, the transcript and tables."""

import random
import re

import pytest

from neta.cli.tables import fit
from neta.panes.watch import cells
from neta.panes.watch.keys import Editor, Key, KeyDecoder
from neta.panes.watch.stream_view import StreamView
from neta.panes.watch.team_view import TeamView
from neta.panes.watch.transcript import LINES_KEPT, WatchTranscript
from neta.store.store import Store

PIECES = ["word", " ", "\n", "\t", "日本語", "e\u0301", "\x1b[31m", "\x1b]2;x\x07", "\r", "\x9b", "x" * 90, "\u202e"]


def text_of(transcript, room=80):
    return ["".join(text for _, text in row) for row in transcript.rows_upward(transcript.total, room)][::-1]


def test_wrapping_loses_no_character_and_overflows_no_row():
    chance = random.Random(1)
    for _ in range(300):
        text, room = "".join(chance.choices(["a", "bc", " ", "日", "e\u0301"], k=60)), chance.randint(2, 30)
        rows = cells.wrap(text, room)
        assert max(map(cells.width, rows)) <= room and "".join(rows).replace(" ", "") == text.replace(" ", "")


def test_streamed_text_reads_the_same_however_it_was_cut():
    chance = random.Random(2)
    for _ in range(100):
        text = "start" + "".join(chance.choices(PIECES, k=30))
        whole, in_pieces = WatchTranscript(), WatchTranscript()
        whole.add("text", text, "", False)
        for offset in range(0, len(text), 7):
            in_pieces.add("text", text[offset : offset + 7], "", False)
        assert text_of(whole) == text_of(in_pieces)


def test_a_flood_is_kept_within_bounds():
    transcript = WatchTranscript()
    transcript.add("text", "a\n" * LINES_KEPT * 2 + "last", "", False)
    rows = text_of(transcript)
    assert (len(rows), rows[-1]) == (LINES_KEPT, "  last")


@pytest.mark.parametrize("kind", ["worker", "room", "team"])
def test_any_text_on_any_screen_stays_inside_it_and_drives_nothing(kind):
    chance = random.Random(3)

    def words():
        return "".join(chance.choices(PIECES, k=12))

    for _ in range(60):
        card = {key: words() for key in ("name", "role", "tier", "team", "engine", "task", "reason", "cost", "doing")}
        card |= {"id": "ro1", "state": chance.choice(["blocked", "running"]), "active": True, "attached": False}
        card |= {"startedAt": 1.0, "endedAt": 9999.0, "dollars": "$1.00"}
        entries = [(each, words(), "ro1", False) for each in ("prompt", "text", "diff", "plan", "post", "new kind")]
        update = {"kind": kind, "subject": "ro1", "live": True, "workers": [card], "entries": entries, "skipped": True}
        update |= {"directory": words(), "writerSlot": {"holder": None, "queue": []}, "counts": {}, "cost": ""}
        view = TeamView(update) if kind == "team" else StreamView(update, "Esc back")
        view.press(Key(chance.choice(["page-up", "down", "text"]), words()))
        columns, lines = chance.randint(1, 130), chance.randint(1, 40)
        rows = [re.sub(r"\x1b\[[\d;]*m", "", cells.paint(row, columns, True)) for row in view.draw(columns, lines)[0]]
        assert len(rows) == lines
        assert all(cells.width(row) <= columns and not re.search(r"[\x00-\x1f\x7f-\x9f\u202e]", row) for row in rows)


def test_keys_survive_being_split_and_a_paste_never_presses_enter():
    keyboard, editor = KeyDecoder(), Editor()
    typed = "héllo wrld\x1b[D\x1b[D\x1bODo\x05\x1b[15~\x1b[200~\rnext\x03\x1b[201~ xx\x17".encode()
    keys = [key for byte in typed for key in keyboard.feed(bytes([byte]))]
    for key in keys:
        editor.press(key)
    assert editor.text == "héllo world\nnext " and not {"enter", "quit", "escape"} & {key.name for key in keys}
    assert (keyboard.feed(b"\x1b"), keyboard.undecided, keyboard.feed(b"")) == ([], True, [Key("escape")])


def test_a_long_input_line_keeps_the_cursor_in_view():
    editor = Editor()
    editor.set("日本語 0123456789")
    assert editor.shown(6) == ("56789", 5)


def test_a_table_leaves_out_spare_columns_before_it_cuts_the_others_short():
    natural = {"ID": 4, "NAME": 40, "ROLE": 8, "TIER": 10, "COST": 6}
    assert fit(natural, 80, ["NAME"], ["ROLE", "TIER"]) == natural
    assert fit(natural, 60, ["NAME"], ["ROLE", "TIER"]) == {**natural, "NAME": 24}
    assert fit(natural, 44, ["NAME"], ["ROLE", "TIER"]) == {"ID": 4, "NAME": 18, "TIER": 10, "COST": 6}


def test_the_tail_of_a_stream_starts_at_a_whole_entry(tmp_path):
    transcripts = Store.to_write(tmp_path).transcripts
    for text in ("aaaa", "bbbb", "cccc"):
        transcripts.append("ro1", "text", text)
    assert [entry.text for entry in transcripts.after("ro1", transcripts.offset_of_tail("ro1", 5))] == ["bbbb", "cccc"]
    assert transcripts.offset_of_tail("ro1", 12) == 0
