import pytest


def test_notes_outlive_the_shell_and_reach_an_unattended_run(talk, world, turn):
    talk("/memory add Use tabs.", "/memory add --user Call me Captain.", "/memory add Wrong.", "/memory remove 3")
    assert (world.repo / ".neo/memory.md").read_text() == "- Use tabs.\n"
    assert turn().requests[0].system.endswith("- Call me Captain.\n- Use tabs.")
    assert "Call me Captain." in talk("/memory clear", "/memory").out.partition("Use tabs.")[2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_edited_by_hand_keeps_its_encoding_and_its_other_lines(talk, world, encoding):
    (world.repo / ".neo").mkdir()
    file = world.repo / ".neo/memory.md"
    file.write_bytes("# Größen\r\n\r\n* one\r\n  more\r\n2. zwölf\r\nbare".encode(encoding))
    talk("/memory remove 1", "/memory add né", "hello")
    assert file.read_bytes() == "# Größen\r\n\r\n2. zwölf\r\nbare\r\n- né\r\n".encode(encoding)
    assert talk.model.requests[0].system.endswith("\n- zwölf\n- bare\n- né")


def test_a_projects_memory_cannot_link_a_private_file_into_the_prompt(talk, world):
    world.sh("echo private > ~/diary; mkdir .neo; ln -s ~/diary .neo/memory.md")
    said = talk("hello", "/memory add x")
    assert "private" not in talk.model.requests[0].text and "outside the project" in said.err
    assert (world.home / "diary").read_text() == "private\n"


def test_a_note_that_would_overfill_the_file_is_refused(talk, world):
    assert "Remove some notes" in talk("/memory add kept", "/memory add " + "x" * 32_000).err
    assert (world.repo / ".neo/memory.md").read_text() == "- kept\n"


def test_a_file_with_a_stray_zero_byte_is_named_and_not_misread(talk, world):
    (world.repo / ".neo").mkdir()
    (world.repo / ".neo/memory.md").write_bytes(b"- one\0\n")
    assert "zero bytes" in talk("hello").err and "# Memory" not in talk.model.requests[0].system
