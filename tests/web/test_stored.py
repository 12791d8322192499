"""What the page makes of sessions that it finds on disk."""

import re
import shutil
from pathlib import Path

STORED = Path(__file__).parents[2] / "fixtures/sessions"


def test_sessions_of_every_format_open_untouched_beside_a_damaged_one(world, server):
    sessions = world.home / ".neta/sessions"
    for source in STORED.glob("*/*/session.db"):
        (sessions / source.parent.name).mkdir(parents=True)
        shutil.copy(source, sessions / source.parent.name)
    (sessions / "broken").mkdir()
    (sessions / "broken/session.db").write_text("garbage")
    before, client = {file: file.read_bytes() for file in sessions.glob("*/*")}, server.paired()

    pages, due = {}, {"/"}
    while due:
        pages[address] = client.get(address := due.pop())
        due |= set(re.findall(r'href="(/s/[\w/]+)"', pages[address].text)) - set(pages)
    assert "Restore it from a backup" in pages.pop("/s/broken").text
    assert {page.status_code for page in pages.values()} == {200} and any("change" in address for address in pages)
    assert {file: file.read_bytes() for file in sessions.glob("*/*")} == before

    asked = pages["/"].text.count("Which port?")
    client.post("/do/dismiss", json={"id": re.search(r'is-blocked" id="([\w-]+)"', pages["/"].text)[1]})
    assert client.get("/").text.count("Which port?") == asked - 1
