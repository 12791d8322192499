import base64
import io
import random

import PIL.Image
import pytest
from rich.console import Console

from neta.neo.chat.attachments import image_file
from neta.neo.chat.pictures import Picture

TEXT = "id;größe\n1;2 €"
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="4cm" height="2cm"><circle r="999" fill="red"/></svg>'


def png(size):
    PIL.Image.new("1", size).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_text_file_reaches_the_model_however_it_was_saved(talk, world, encoding):
    (world.repo / "a.csv").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    talk("/attach file a.csv", "one", "two")
    assert [text for role, text in talk.model.requests[-1].turns if role == "user"] == [
        f'one\n\n<file path="a.csv">\n{TEXT}\n</file>',
        "two",
    ]


@pytest.mark.parametrize("typed", ["~/my file.txt", "'~/my file.txt'", "~/my\\ file.txt", "file://HOME/my%20file.txt"])
def test_a_path_may_be_typed_quoted_or_dropped(talk, world, typed):
    (world.home / "my file.txt").write_text("x")
    assert len(talk("/attach file " + typed.replace("HOME", str(world.home))).chat.attached) == 1


@pytest.mark.parametrize(
    ("kind", "data", "said"),
    [
        ("file", b"\x7fELF\0\0\1\2" * 9, "binary"),
        ("file", random.Random(1).randbytes(3000).replace(b"\0", b"\1"), "binary"),
        ("file", b"%PDF-1.7\nplain so far", "a PDF"),
        ("file", b"x" * 1_000_001, "too large"),
        ("file", b"word " * 150_000, "tokens"),
        ("file", b"", "empty"),
        ("file", png((2, 2)), "/attach image"),
        ("image", b"hello", "not a PNG"),
        ("image", png((300, 300))[:60], "damaged"),
        ("image", png((12_000, 12_000)), "120,000,000 pixels"),
        ("image", b"<svg><g></svg>", "cannot be drawn"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_attached_is_refused_with_the_reason(talk, world, kind, data, said):
    (world.repo / "thing").write_bytes(data)
    done = talk(f"/attach {kind} thing")
    assert said in done.err and not done.chat.attached


def test_a_refused_prompt_keeps_the_attachments_and_clear_drops_them(talk):
    said = talk("/attach file README.md", "word " * 9000, "/attach show", "/attach clear", "hi", context_tokens=4000)
    assert "README.md  1 line" in said.out and talk.model.requests[0].turns == [("user", "hi")]


@pytest.mark.parametrize("suffix", ["png", "jpg", "gif", "svg"])
def test_an_image_is_sent_and_drawn_in_half_blocks_at_its_own_proportions(talk, world, suffix):
    path = world.repo / f"a.{suffix}"
    path.write_text(SVG, "utf-16") if suffix == "svg" else PIL.Image.new("RGB", (200, 100), "red").save(path)
    talk(f"/attach image {path.name}", "look")
    header, _, data = talk.model.requests[0].body["messages"][-1]["content"][-1]["image_url"]["url"].partition(",")
    assert header == f"data:{PIL.Image.open(io.BytesIO(base64.b64decode(data))).get_format_mimetype()};base64"
    lines = [
        line
        for line in Console(width=40, height=50).render_lines(Picture(image_file(path, "a").image), pad=False)
        if line
    ]
    assert ["".join(cell.text for cell in line) for line in lines] == ["▄" * 40] * 10
    red, green, _ = lines[5][0].style.color.triplet
    assert red > 250 and green < 5
