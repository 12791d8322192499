"""What a loop is to do: one goal, or the features or user stories of a prd.json."""

import hashlib
import json
import math
import os
import unicodedata
from collections import Counter
from pathlib import Path

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import encodable, folded, nearest, one_line, plain
from neta.neo.base.schema import Json
from neta.settings.documents import read_document

FEATURE_LIMIT = 1000


class Task(Struct, frozen=True):
    key: str  # from its wording, so that features may be reordered and added between runs
    title: str
    text: str  # all that the model is told of it
    passes: bool | None = None  # as the file says, if it does


class Plan(Struct, frozen=True):
    tasks: list[Task]
    prd: Path | None = None


def goal_plan(goal: str) -> Plan:
    if not goal.strip():
        raise Refused('There is no goal. Give one, such as "make the tests pass", or name a prd.json.')
    goal = encodable(goal.strip())
    return Plan([Task(_key(goal), one_line(goal), goal)])


def read_plan(words: str, directory: Path) -> Plan:
    """A lone name that ends in .json is a file, even a missing one; "tidy package.json" is a goal."""
    name = words.strip()
    file = directory / os.path.expanduser(name.strip("\"'"))
    if file.suffix.lower() == ".json" and (len(name.split()) == 1 or os.path.isfile(file)):
        return prd_plan(read_document(file.resolve()), file.resolve())
    return goal_plan(words)


def prd_plan(written: Json, file: Path) -> Plan:
    document = _folded(written, str(file))
    stories = next((key for key in document if folded(key) in ("userstories", "stories")), None)
    if stories and "features" not in document:
        document["features"] = _by_priority(document.pop(stories))
    else:
        stories = None
    # Other keys are the author's own. But work listed under one of them must not be dropped in silence.
    for key, value in written.items() if "features" not in document else ():
        holds_work = isinstance(value, list) and any(isinstance(item, dict) for item in value)
        if holds_work or nearest(key, ["features", "userStories"]):
            raise Refused(f"{file}: '{one_line(key, 80)}' is unknown. Did you mean 'features' or 'userStories'?")
    objective, features = document.get("objective"), document.get("features")
    if not isinstance(objective, str | None):
        raise Refused(f"{file}: objective must be a string.")
    if not isinstance(features, list | None):
        raise Refused(f"{file}: {'userStories' if stories else 'features'} must be a list, of strings or of objects.")
    objective = _tidy(objective or "")
    others = {key: value for key, value in document.items() if key not in ("objective", "features", "$schema")}
    background = f"The rest of {file.name}: {json.dumps(others, ensure_ascii=False)}" if others else ""
    if not features:
        if not objective:
            raise Refused(f"{file} has no objective and no features. Give it one of the two.")
        return Plan([Task(_key(objective), one_line(objective), _tidy(f"{objective}\n\n{background}"))], file)
    if len(features) > FEATURE_LIMIT:
        raise Refused(f"{file} has {len(features):,} features, and the limit is {FEATURE_LIMIT:,}. Split it.")
    tasks, seen = [], Counter[str]()
    for number, feature in enumerate(features, 1):
        description, details = _feature(feature, f"{file}, feature {number}", titled=bool(stories))
        passes = details.pop("passes", None)
        if not isinstance(passes, bool | None):
            raise Refused(f"{file}: the passes of '{one_line(description, 60)}' must be true or false, with no quotes.")
        parts = [
            description,
            details and f"Its details: {json.dumps(details, ensure_ascii=False)}",
            f"That is feature {number} of {len(features)} in {file.name}. Do this one only; the others follow.",
            passes is False and f"Leave its `passes` in {file.name} alone: the host sets that.",
            objective and f"The objective of the whole: {objective}",
            background,
        ]
        seen[key := _key(description)] += 1
        text = encodable("\n\n".join(part for part in parts if isinstance(part, str) and part))
        tasks.append(Task(f"{key}-{seen[key]}", one_line(description), text, passes))
    return Plan(tasks, file)


def _by_priority(stories: object) -> object:
    """The lowest number first, and those without one last."""

    def rank(story: object) -> float:
        priority = _folded(story, "A user story").get("priority") if isinstance(story, dict) else None
        return priority if isinstance(priority, int | float) else math.inf

    return sorted(stories, key=rank) if isinstance(stories, list) else stories


def _feature(feature: object, place: str, titled: bool) -> tuple[str, Json]:
    details = _folded(feature, place) if isinstance(feature, dict) else {"description": feature}
    description = details.pop("description", None)
    if titled and isinstance(details.get("title"), str) and isinstance(description, str | None):
        description = ": ".join(filter(None, (str(details.pop("title")).strip(), description)))
    if not isinstance(description, str) or not description.strip():
        raise Refused(f"{place} has no description. Make it a string, or an object with a description that is one.")
    return _tidy(description), details


def _folded(document: Json, place: str) -> Json:
    lowered = {key.strip().lower(): value for key, value in document.items()}
    if len(lowered) < len(document):
        raise Refused(f"{place} has one key twice, in different spellings. Keep one.")
    return lowered


def _tidy(text: str) -> str:
    return encodable(text).strip()


def _key(text: str) -> str:
    """The same words have the same key, however an editor spaces or composes them."""
    return hashlib.sha256(" ".join(unicodedata.normalize("NFC", plain(text)).split()).encode()).hexdigest()[:16]
