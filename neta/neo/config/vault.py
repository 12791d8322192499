"""API keys encrypted at rest, and local accounts, in one SQLite file."""

import os
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import pbkdf2_hmac

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.text import unknown
from neta.neo.config.model import vault_path

FORMAT = 1
APPLICATION = 0x4E454F56  # "NEOV", so that another program's database is never taken for a vault
ITERATIONS = 600_000
SECRET_LIMIT = 16_000
_NONCE = 12
_SCHEMA = f"""
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE master (salt BLOB NOT NULL, iterations INTEGER NOT NULL, proof BLOB NOT NULL);
CREATE TABLE secrets (name TEXT PRIMARY KEY, sealed BLOB NOT NULL);
CREATE TABLE accounts (name TEXT PRIMARY KEY, hash TEXT NOT NULL);
"""


class Vault:
    """Deriving a key and hashing a password block, so call those from a thread."""

    def __init__(self, master_key: bytes | None = None) -> None:
        self.path = vault_path()
        self.user: str | None = None
        self._key = master_key

    @property
    def exists(self) -> bool:
        return os.path.lexists(self.path)

    @property
    def unlocked(self) -> bool:
        return self._key is not None

    def require_absent(self) -> None:
        if self.exists:
            raise Refused(f"{self.path} exists already, and was left as it is. Open it with /vault unlock.")

    def require_present(self) -> None:
        if not self.exists:
            raise Refused(f"There is no vault in {self.path}. Make one with /vault init.")

    def require_unlocked(self) -> bytes:
        self.require_present()
        if self._key is None:
            raise Refused("The vault is locked. Open it with /vault unlock.")
        return self._key

    def create(self, password: str) -> None:
        """The file is built aside and then linked into place, which fails rather than replace anything."""
        self.require_absent()
        salt = os.urandom(16)
        key = pbkdf2_hmac("sha256", _password(password), salt, ITERATIONS)
        draft = private_folder(self.path.parent) / f".vault-{os.urandom(6).hex()}"
        draft.touch(0o600, exist_ok=False)
        try:
            with closing(sqlite3.connect(draft)) as database, database:
                database.executescript(_SCHEMA)
                database.execute("INSERT INTO master VALUES (?, ?, ?)", (salt, ITERATIONS, _seal(key, "master", "")))
            os.link(draft, self.path)
        except sqlite3.Error as error:
            raise Refused(f"Cannot make {self.path}: {error}. Mend that and try again.") from error
        finally:
            draft.unlink()
        self._key = key

    def unlock(self, password: str) -> None:
        with self._open() as database:
            salt, proof = self._master(database)
        key = pbkdf2_hmac("sha256", _password(password), salt, ITERATIONS)
        if _unseal(key, "master", proof) is None:
            raise Refused("That is the wrong password. Try again.")
        self._key = key

    def lock(self) -> None:
        self._key = None

    def names(self) -> list[str]:
        with self._open() as database:
            return [str(name) for (name,) in database.execute("SELECT name FROM secrets ORDER BY name")]

    def holds(self, name: str) -> bool:
        """False, too, for a vault that cannot be read; whoever opens that is told why."""
        with suppress(Refused):
            return name in self.names()
        return False

    def put(self, name: str, secret: str) -> None:
        if not 0 < len(secret) <= SECRET_LIMIT:
            raise Refused(f"A key must have 1 to {SECRET_LIMIT:,} characters.")
        with self._unlocked() as (database, key):
            database.execute("REPLACE INTO secrets VALUES (?, ?)", (name, _seal(key, f"secret {name}", secret)))

    def get(self, name: str) -> str:
        with self._unlocked() as (database, key):
            row = database.execute("SELECT sealed FROM secrets WHERE name = ?", (name,)).fetchone()
        if row is None:
            raise Refused(unknown("key", name, self.names()))
        secret = _unseal(key, f"secret {name}", row[0])
        if secret is None:
            raise Refused(f"The stored key for {name} was tampered with or damaged. Store it again: /vault set {name}")
        return secret

    def remove(self, name: str) -> None:
        with self._unlocked() as (database, _):
            removed = database.execute("DELETE FROM secrets WHERE name = ?", (name,)).rowcount
        if not removed:
            raise Refused(unknown("key", name, self.names()))

    def key_for(self, provider: str) -> str | None:
        """A source for `Keys`."""
        return self.get(provider) if self.unlocked and self.exists and provider in self.names() else None

    def register(self, name: str, password: str) -> None:
        from argon2 import PasswordHasher, Type

        hashed = PasswordHasher(type=Type.ID).hash(_password(password))
        with self._open() as database:
            if not database.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?)", (name, hashed)).rowcount:
                raise Refused(f"There is an account named {name} already. Choose another name.")

    def log_in(self, name: str, password: str) -> None:
        from argon2 import PasswordHasher
        from argon2.exceptions import VerificationError

        with self._open() as database:
            row = database.execute("SELECT hash FROM accounts WHERE name = ?", (name,)).fetchone()
        try:
            PasswordHasher().verify(str(row[0]) if row else "", _password(password))
        except (VerificationError, ValueError) as error:
            raise Refused("The name or the password is wrong. Try /vault login again.") from error
        self.user = name

    def _master(self, database: sqlite3.Connection) -> tuple[bytes, bytes]:
        match database.execute("SELECT salt, iterations, proof FROM master").fetchone():
            case (bytes(salt), int(iterations), bytes(proof)) if iterations == ITERATIONS:
                return salt, proof
        raise Refused(f"{self.path} was tampered with or damaged. Restore it from a backup.")

    @contextmanager
    def _unlocked(self) -> Iterator[tuple[sqlite3.Connection, bytes]]:
        key = self.require_unlocked()
        with self._open() as database:
            if _unseal(key, "master", self._master(database)[1]) is None:
                self.lock()
                raise Refused("The vault was replaced since it was unlocked. Open it with /vault unlock.")
            yield database, key

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.require_present()
        try:
            with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True)) as database, database:
                if database.execute("PRAGMA application_id").fetchone() != (APPLICATION,):
                    raise Refused(f"{self.path} is not a vault. Move it away, or set NEO_VAULT_PATH.")
                if database.execute("PRAGMA user_version").fetchone() != (FORMAT,):
                    raise Refused(f"{self.path} was written by a newer Neo. Upgrade neta to open it.")
                database.execute("PRAGMA secure_delete = ON")
                yield database
        except sqlite3.Error as error:
            raise Refused(f"Cannot use the vault {self.path}: {error}. Check the file, or restore it.") from error


def _password(text: str) -> bytes:
    """Systems differ in how they compose an accented letter."""
    if not 0 < len(text) <= SECRET_LIMIT:
        raise Refused(f"A password must have 1 to {SECRET_LIMIT:,} characters.")
    return unicodedata.normalize("NFC", text).encode(errors="surrogatepass")


def _seal(key: bytes, label: str, text: str) -> bytes:
    """The label is authenticated, so one provider's row cannot be passed off as another's."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = os.urandom(_NONCE)
    return nonce + AESGCM(key).encrypt(nonce, text.encode(errors="replace"), label.encode())


def _unseal(key: bytes, label: str, sealed: bytes) -> str | None:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        return AESGCM(key).decrypt(sealed[:_NONCE], sealed[_NONCE:], label.encode()).decode()
    except (InvalidTag, ValueError, TypeError):
        return None
