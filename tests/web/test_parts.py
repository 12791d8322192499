"""What the screens are made of."""

import random

import pytest
from bs4 import BeautifulSoup

from neta.repo import objects
from neta.repo.git import require_git
from neta.store.records import Kind
from neta.store.store import Store
from neta.team.worker import Worker
from neta.web import plan
from neta.web.lines import compare
from neta.web.markup import markdown
from neta.web.transcript import excerpt


def soup(html):
    return BeautifulSoup(html, "html.parser", preserve_whitespace_tags={"code", "pre"})


def test_markdown_adds_no_markup_of_its_writers_and_loads_nothing():
    text = (
        "<script>1</script> <b onclick=1>b</b> ![i](https://a.invalid/i.png) "
        "[j](javascript:1) [r](/do/x) [d](data:,)\n\n"
        '```"><i>\n<u>\n```\n\n# Title\n\n| a |\n| -: |\n| 1 |\n\n```python\nif "<u>": pass\n```'
    )
    page = soup(markdown(text))
    assert not page.select("script, b, i, u, img, h1, [style], [onclick]") and "<script>1</script>" in page.text
    assert [(link["href"], link["rel"]) for link in page.select("a")] == [
        ("https://a.invalid/i.png", ["noopener", "noreferrer"])
    ]
    assert page.select_one("td.right") and page.select_one("pre .k").text == "if"


def drawn(world, old, new, split=False):
    blobs = objects.save_contents(require_git(world.repo), [old, new])
    comparison = compare(str(world.repo), *blobs)
    return comparison, soup(comparison.drawn("a.py", 0, len(comparison.rows), split))


@pytest.mark.parametrize("split", [False, True])
def test_a_diff_has_every_line_of_both_files_under_its_own_number(world, split):
    dice = random.Random(1)
    words = ['"""', "x = '<i>' & 1", "", "\tif y:", "@@ -1 +1 @@", "é # ü", *map(str, range(20))]
    for _ in range(15):
        old = dice.choices(words, k=dice.randrange(60))
        new = [word for line in old for word in dice.choices([[line], [], [line + "!", "new"]], [12, 1, 1])[0]]
        comparison, page = drawn(world, *("".join(f"{line}\n" for line in text).encode() for text in (old, new)), split)
        shown = {
            side: [(int(line["data-line"]), line.code.text) for line in page.select(f"[data-side={side}]")]
            for side in ("old", "new")
        }
        assert shown["new"] == list(enumerate(new, 1))
        assert shown["old"] == list(enumerate(old, 1)) if split else set(shown["old"]) <= set(enumerate(old, 1))
        assert all(row.changed or old[row.old - 1] == new[row.new - 1] for row in comparison.rows)
        folded = [row for part in comparison.parts() if part.folded for row in comparison.rows[part.start : part.end]]
        assert not any(row.changed for row in folded)


def test_a_diff_spells_out_what_would_not_show(world):
    comparison, page = drawn(world, b"a\nb\n", "a\r\nb \u202e\x1b".encode() + b"\xff")
    assert [line.code.text for line in page.select(".add")] == ["a\\r", "b \\u202e\\x1b\\xff"]
    assert comparison.remarks == ["Its last line has no line end."]
    assert "\\r" not in drawn(world, b"a\r\n", b"b\r\n")[1].text


def test_a_transcript_is_whole_and_cut_between_lines_whichever_way_it_is_paged(tmp_path):
    store, dice = Store.to_write(tmp_path), random.Random(2)
    text, at = "".join(f"line {number}\n" for number in range(30_000)), 0
    with store.transaction():
        while at < len(text):
            store.transcripts.append("ro1", Kind.TEXT, text[at : (at := at + dice.choice([30, 500, 40_000]))])

    blocks = (found := excerpt(store.transcripts, "ro1")).blocks
    while found.earlier:
        blocks = (found := excerpt(store.transcripts, "ro1", before=blocks[0].number)).blocks + blocks
    onward = {0: None}
    while (found := excerpt(store.transcripts, "ro1", start=max(onward))).later:
        onward |= {block.number: block for block in found.blocks}
    onward |= {block.number: block for block in found.blocks}
    store.close()
    for paged in (blocks, list(onward.values())[1:]):
        assert "".join(block.text for block in paged) == text
        assert len(paged) > 5 and all(block.text.endswith("\n") for block in paged)


def test_the_plan_puts_each_worker_after_those_it_waits_for_and_no_line_crosses_a_dot(tmp_path):
    store, dice = Store.to_write(tmp_path), random.Random(3)
    order = dice.sample(range(1, 31), 30)
    with store.transaction():
        for at, number in enumerate(order):
            after = [f"ro{other}" for other in dice.sample(order[:at], min(at, dice.randrange(3)))]
            store.workers.save(Worker(number=number, role="scout", tier="expert", task="x", backend="b", after=after))
    members = plan.members_of(store, everyone=False)
    store.close()
    dots = dict(zip((member.worker.id for member in members), plan.draw(members).dots, strict=True))
    assert len(dots) == 30
    for member in members:
        for x, top in map(dots.get, member.awaits):
            bottom = dots[member.worker.id][1]
            assert top < bottom and not [dot for dot in dots.values() if dot[0] == x and top < dot[1] < bottom]
