"""What a worker may be trusted with. The leader asks for a tier; settings turn it into a backend and a model."""

from neta.base.text import unknown

TIERS = {
    "apprentice": "one named command, exact edit, or question about a named file",
    "journeyman": "mechanical work from a precise spec; stops at ambiguity",
    "expert": "a scoped feature, a bug fix with tests, a code review",
    "architect": "ambiguity: a bug of unknown cause, design, debate",
}
_OLD_NAMES = {"intern": "apprentice", "junior": "journeyman", "senior": "expert", "staff": "architect"}


def tier_named(word: str) -> str:
    name = word.strip().lower()
    name = _OLD_NAMES.get(name, name)
    if name not in TIERS:
        raise ValueError(unknown("tier", word, TIERS))
    return name
