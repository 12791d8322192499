"""`neo trust`: show what a workspace's config would be allowed to do, then allow it."""

import json
import sys
from pathlib import Path

import click

from neta.base.errors import Refused
from neta.base.text import plain
from neta.neo.base.schema import Json, build
from neta.neo.config.load import own_layer, read_layer, trust_store, workspace_file
from neta.neo.config.model import Config
from neta.neo.config.other_agents import shared_files
from neta.neo.config.trust import needing_trust, recorded
from neta.neo.providers.catalog import PROVIDERS
from neta.repo.layout import find_layout


def review(directory: Path, yes: bool) -> int:
    requests = _requests(directory)
    if not requests:
        print("Nothing in this workspace's config needs trust.")
        return 0
    for file, risky, _ in requests:
        print(plain(f"{file} asks to set:"))
        for key, value in risky.items():
            print(f"  {key}: {json.dumps(value)}")
    if all(trust_store().allows(file, parts) for file, _, parts in requests):
        print("It is already trusted.")
        return 0
    if not yes and not sys.stdin.isatty():
        raise Refused("Nothing was trusted: there is no terminal to ask on. Run `neo trust --yes` to allow the above.")
    if not yes and not click.confirm("Allow this?"):
        return 1
    for file, _, parts in requests:
        trust_store().allow(file, parts)
    print("Trusted. A change to these keys will ask again.")
    return 0


def _requests(directory: Path) -> list[tuple[Path, Json, Json]]:
    """Each file that needs trust, what it needs it for, and what a grant covers."""
    own, requests = build(Config, own_layer(PROVIDERS)), []
    if file := workspace_file(directory, PROVIDERS):
        layer = read_layer(file, PROVIDERS)
        if risky := needing_trust(layer, own):
            requests.append((file, risky, recorded(layer)))
    warnings: list[str] = []
    shared = shared_files(directory.resolve(), find_layout(directory).root, warnings) if own.other_agents_files else []
    for warning in warnings:
        print(plain(warning), file=sys.stderr)
    return requests + [(one.file, one.layer, one.layer) for one in shared if not one.own]
