"""What version 1 wrote must open for ever. fixtures/neo_formats.py made these files."""

import shutil
from pathlib import Path

import pytest

from fixtures.needs import needs
from fixtures.neo import configure
from fixtures.neo_formats import PLACES
from fixtures.terminal import Terminal
from neta.neo.chat.history import History


@pytest.fixture(autouse=True)
def first_formats(world):
    for name, place in PLACES.items():
        (world.root / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("1") / name, world.root / place)


def test_a_first_session_is_listed_exported_and_resumed_after_its_compaction(talk, world):
    said = talk("/session", "/session resume first", "/export out.md", "go on")
    request = talk.model.requests[0]
    assert "/plan COUNT the herons" in said.out and "399\n400" in (world.repo / "out.md").read_text()
    assert all(part in request.text for part in ("COUNT the herons", "replaced by these notes", "A dot."))
    assert "absent does not exist" in request.results[-1] and "data:image/gif;base64," in str(request.body)
    assert "399" not in request.text and len(said.chat.conversation.session.spent) == 7


def test_a_first_vault_opens(talk):
    said = talk("/vault unlock horse battery", "/vault login alice wonderland", "hello")
    assert talk.model.requests[0].headers["authorization"] == "Bearer made-up-key" and said.chat.vault.user == "alice"


def test_first_schedules_memory_and_history_open(talk):
    said = talk("/schedule add @daily next", "/schedule", "hello")
    assert "1  @yearly  Tidy up\npaused" in said.out and "2  @daily" in said.out
    assert "- Größen are in centimetres." in talk.model.requests[0].system and History().entries == ["/exit"]


def test_a_run_asks_for_the_vaults_password_on_a_terminal_and_names_the_cure_without_one(world, models):
    needs("tmux")
    configure(world, model := models({}), api_key_env="UNSET_KEY")
    screen = Terminal(world, "neo run hello")
    assert "no terminal" in world.run("neo", "ralph", "hello").stderr and not model.requests
    screen.see("Its password")
    screen.press("horse battery", "Enter")
    screen.see("exited with 0")
    assert model.requests[0].headers["authorization"] == "Bearer made-up-key" and "horse" not in screen.text()
