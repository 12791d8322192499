"""`neo trust`: show what a workspace's config would be allowed to do, then allow it."""

import json
import sys
from pathlib import Path

import click

from neta.base.errors import Refused
from neta.base.text import plain
from neta.neo.base.schema import build
from neta.neo.config.load import own_layer, read_layer, trust_store, workspace_file
from neta.neo.config.model import Config
from neta.neo.config.trust import needing_trust, recorded
from neta.neo.providers.catalog import PROVIDERS


def review(directory: Path, yes: bool) -> int:
    file = workspace_file(directory, PROVIDERS)
    layer = read_layer(file, PROVIDERS) if file else {}
    risky = needing_trust(layer, build(Config, own_layer(PROVIDERS)))
    if not file or not risky:
        print("Nothing in this workspace's config needs trust.")
        return 0
    print(plain(f"{file} asks to set:"))
    for key, value in risky.items():
        print(f"  {key}: {json.dumps(value)}")
    if trust_store().allows(file, recorded(layer)):
        print("It is already trusted.")
        return 0
    if not yes and not sys.stdin.isatty():
        raise Refused("Nothing was trusted: there is no terminal to ask on. Run `neo trust --yes` to allow the above.")
    if not yes and not click.confirm("Allow this?"):
        return 1
    trust_store().allow(file, recorded(layer))
    print("Trusted. A change to these keys will ask again.")
    return 0
