"""Borrows the user's Codex login. A refresh token works once, so a refresh that is not written back logs Codex out."""

import base64
import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path

import anyio

from neta.base.files import write_private
from neta.base.locks import try_lock
from neta.neo.base.schema import Json
from neta.neo.providers.errors import ProviderError
from neta.neo.providers.http import Http
from neta.neo.providers.keys import codex_login_file

REFRESH_URL = "https://auth.openai.com/oauth/token"
CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"  # the client that the token was issued to
EARLY_SECONDS = 300


async def login(http: Http, refused: str | None = None) -> tuple[str, dict[str, str]]:
    """The access token and the headers that go with it. `refused` is a token that the service has just turned down."""
    file = codex_login_file().resolve()
    tokens = _read(file)["tokens"]
    if _stale(tokens, refused):
        tokens = await _refresh_alone(http, file, refused)
    account = {"chatgpt-account-id": tokens["account_id"]} if tokens.get("account_id") else {}
    return tokens["access_token"], {"originator": "neo", **account}


async def _refresh_alone(http: Http, file: Path, refused: str | None) -> Json:
    """A team's workers all notice the expiry at once; the first refreshes, and the others find its tokens."""
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        while not try_lock(folder):
            await anyio.sleep(0.05)
        tokens: Json = _read(file)["tokens"]
        if _stale(tokens, refused):
            with anyio.CancelScope(shield=True):  # the old token is spent as soon as the request leaves
                tokens = await _refresh(http, file, tokens)
        return tokens
    finally:
        os.close(folder)


async def _refresh(http: Http, file: Path, tokens: Json) -> Json:
    _prove_writable(file)
    url = os.environ.get("CODEX_REFRESH_TOKEN_URL_OVERRIDE") or REFRESH_URL
    grant = {"client_id": CLIENT_ID, "grant_type": "refresh_token", "refresh_token": tokens.get("refresh_token")}
    try:
        fresh = await http.fetch(url, {}, grant)
    except ProviderError as error:
        current: Json = _read(file)["tokens"]
        if current != tokens:  # Codex itself, which takes no lock, got there first
            return current
        if error.retry:
            raise
        raise ProviderError("auth", f"The Codex login could not be renewed ({error}). Run `codex login`.") from error
    if not isinstance(fresh, dict) or not fresh.get("access_token"):
        raise ProviderError("auth", "Renewing the Codex login gave no token. Run `codex login`.")
    document = _read(file)
    document["tokens"] |= {key: fresh[key] for key in ("id_token", "access_token", "refresh_token") if fresh.get(key)}
    document["last_refresh"] = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    write_private(file, json.dumps(document, indent=2))
    return dict(document["tokens"])


def _prove_writable(file: Path) -> None:
    try:
        write_private(file.with_name(f".{file.name}.probe"), bytes(16_384)).unlink()
    except OSError as error:
        message = f"The Codex login has expired, and {file.parent} cannot be written ({error.strerror}). Run `codex`."
        raise ProviderError("auth", message) from error


def _read(file: Path) -> Json:
    try:
        document = json.loads(file.read_bytes())
        if isinstance(document["tokens"]["access_token"], str):
            return dict(document)
    except (OSError, ValueError, KeyError, TypeError):
        pass  # each has the same cure
    raise ProviderError("auth", f"{file} holds no ChatGPT login. Run `codex login`.")


def _stale(tokens: Json, refused: str | None) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(tokens["access_token"].split(".")[1] + "=="))
        expiring = bool(claims["exp"] < time.time() + EARLY_SECONDS)
    except (IndexError, ValueError, KeyError, TypeError):
        expiring = False  # the service will say
    return expiring or tokens["access_token"] == refused
