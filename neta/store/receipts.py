"""Lets a message that is sent twice count once, by a key that its sender chose."""

import hashlib

from neta.base.errors import Refused
from neta.base.text import encodable
from neta.store.records import Receipts
from neta.store.store import Store

KEPT = 200
ARRIVED = "That had arrived already, and counts once."


class KeySpent(Refused):
    """Another try needs another key."""


def has_arrived(store: Store, key: str, text: str) -> bool:
    earlier = (store.fact(Receipts) or Receipts()).digests.get(key)
    if earlier and earlier != digest_of(text):
        raise KeySpent("An earlier wording of this did arrive, so this one was not sent. Send only what is new.")
    return bool(earlier)


def note_arrival(store: Store, key: str, digest: str) -> None:
    """In the transaction that stores the message."""
    if key:
        digests = (store.fact(Receipts) or Receipts()).digests | {key: digest}
        store.set_fact(Receipts(digests=dict(list(digests.items())[-KEPT:])))


def digest_of(text: str) -> str:
    return hashlib.sha256(encodable(text).strip().encode()).hexdigest()[:16]
