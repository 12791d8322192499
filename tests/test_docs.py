"""The docs lead somewhere, and name what there is."""

import re
from pathlib import Path

from neta.cli.main import neta

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def links(page):
    targets = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"(?<!\[)`[^`\n]*\]\([^`\n]*`", "", prose(page)))
    parts = (target.partition("#") for target in targets)
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in parts]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page, file, anchor) for page in PAGES for file, anchor in links(page)]
    broken = [link for link in found if not link[1].exists() or (link[2] and link[2] not in anchors(link[1]))]
    assert len(found) > 200 and not broken


def test_the_two_guides_reach_every_page():
    reached = {file for guide in ("docs/README.md", "docs/neo/README.md") for file, _ in links(ROOT / guide)}
    assert set(PAGES) - reached == {ROOT / "README.md", ROOT / "docs/README.md"}


def test_every_command_is_in_the_reference():
    reference = "".join((ROOT / "docs" / page).read_text() for page in ("commands.md", "tools.md"))
    shown = [name for name, command in neta.commands.items() if not command.hidden]
    assert [name for name in shown if not re.search(rf"`(neta )?{name}\b", reference)] == []
