"""Shows what a project's settings would run or send, and asks whether to allow it."""

import json

from neta.base.text import plain
from neta.launch.selectors import confirm
from neta.settings.load import LoadedSettings


def describe_risks(loaded: LoadedSettings) -> str:
    # As JSON with ASCII escapes, so that nothing in a value can hide from the person who reads it.
    lines = [f"  {key}: {json.dumps(value)}" for key, value in loaded.risky.items()]
    return plain("\n".join([f"{loaded.project_file} would run commands, set variables or widen access:", *lines]))


def ask_for_trust(loaded: LoadedSettings) -> bool:
    print(describe_risks(loaded))
    if allowed := confirm("Allow these?", default=False):
        loaded.trust()
    return allowed
