import hashlib
import os
import sqlite3
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fixtures.model import call
from neta.neo.chat.history import History, withheld
from neta.neo.config import vault

STOCKED = ("/vault init horse battery", "/vault set custom-openai key-one-secret", "/vault set gemini key-two-secret")
UNLOCK = "/vault unlock horse battery"


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(vault, "ITERATIONS", 10)


def sql(world, statement):
    with closing(sqlite3.connect(world.home / ".neo/vault.db")) as database, database:
        return database.execute(statement).fetchall()


def test_the_file_is_private_and_holds_what_the_manual_says(talk, world):
    talk(*STOCKED, "/vault register alice wonderland")
    [(salt,)], [(sealed,)] = (
        sql(world, "SELECT salt FROM master"),
        sql(world, "SELECT sealed FROM secrets WHERE name = 'gemini'"),
    )
    key = hashlib.pbkdf2_hmac("sha256", b"horse battery", salt, 600_000, 32)
    assert AESGCM(key).decrypt(sealed[:12], sealed[12:], b"secret gemini") == b"key-two-secret"
    assert sql(world, "SELECT hash FROM accounts")[0][0].startswith("$argon2id$")
    assert (world.home / ".neo/vault.db").stat().st_mode & 0o077 == 0


def test_a_provider_takes_its_key_from_the_vault_while_it_is_unlocked_and_nothing_else_does(talk, world, quick):
    talk.model.plays["TASK"] = [call("shell", command="env"), "ok"]
    talk(*STOCKED, "TASK", "/vault lock", "later", "/export out.md", permissions="auto", share_keys=True)
    sent = [request.headers["authorization"] for request in talk.model.requests]
    assert sent == ["Bearer key-one-secret", "Bearer key-one-secret", "Bearer dummy-key-1234"]
    assert world.run("grep", "-rlE", "key-(one|two)-secret|horse", str(world.root)).stdout == ""


def test_a_wrong_password_opens_nothing_and_a_second_init_overwrites_nothing(talk, quick):
    talk(*STOCKED)
    said = talk("/vault init other", "/vault unlock other", "/vault get gemini", "/vault remove gemini")
    assert "exists already" in said.err and "wrong password" in said.err and said.err.count("is locked") == 2
    assert talk(UNLOCK, "/vault get gemini", "/vault remove gemini", "/vault list").out.splitlines()[1::2] == [
        "key-two-secret",
        "custom-openai",
    ]


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE secrets SET sealed = (SELECT sealed FROM secrets WHERE name = 'gemini')",
        "UPDATE secrets SET sealed = substr(sealed, 2)",
        "UPDATE secrets SET sealed = 7",
        "UPDATE master SET iterations = 1",
    ],
)
def test_a_tampered_row_is_refused_and_never_sent(talk, world, quick, tampering):
    talk(*STOCKED)
    sql(world, tampering)
    said = talk(UNLOCK, "/vault get custom-openai", "hello")
    assert "tampered" in said.err and "-secret" not in said.out + str([r.headers for r in talk.model.requests])


def test_a_newer_vault_or_another_file_is_refused_untouched(talk, world, quick):
    talk(*STOCKED)
    sql(world, "PRAGMA user_version = 2")
    assert "newer Neo" in talk(UNLOCK).err
    os.environ["NEO_VAULT_PATH"] = str(world.repo / "README.md")
    assert len(talk("/vault init x", UNLOCK, "/vault status").err.splitlines()) == 3
    assert (world.repo / "README.md").read_text() == "hello\n"


def test_an_account_takes_only_its_own_password(talk, quick):
    lines = [
        "register alice caf\u00e9",
        "register alice new",
        "login alice new",
        "login bob x",
        "login alice cafe\u0301",
    ]
    said = talk(STOCKED[0], *(f"/vault {line}" for line in lines))
    assert said.err.count("is wrong") == 2 and "already" in said.err and said.chat.vault.user == "alice"


def test_a_secret_on_the_next_piped_line_never_becomes_a_prompt(talk, quick):
    said = talk("/vault set openai", "too-early", "/vault init", "horse", "/vault set openai", "k", "/vault get openai")
    assert said.out.endswith("\nk\n") and not talk.model.requests


@pytest.mark.parametrize(
    "line",
    [
        "/vault unlock hunter2",
        "  /Vault SET openai hunter2",
        "/valut init hunter2",
        "/vault: unlock hunter2",
        "/vault hunter2",
        "/vault set sk-hunter2",
        "/vault unlock\nhunter2",
        "/vault login alice hunter2",
        "/login openai hunter2",
        "/vault login hunter2",
        "/vault\nunlock hunter2",
        "/setup custom-openai sk-hunter2",
        "first this\n/vault set openai hunter2",
        "/plan this\n/vault set openai hunter2",
    ],
)
def test_a_line_with_a_secret_reaches_no_history_no_echo_and_no_model(talk, line):
    said = talk(line)
    History().add(line)
    assert "hunter2" not in withheld(line) + said.out + said.err and not History().entries and not talk.model.requests


@pytest.mark.parametrize("line", ["/vault set openai", "/vault", "what does\n/vault status do?", "/default set up"])
def test_a_line_without_one_is_left_alone(line):
    assert withheld(line) == line
