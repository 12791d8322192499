"""Globs as shells and search tools take them. One that is not understood is refused, and never matches nothing."""

import re
from collections.abc import Callable
from fnmatch import translate

from neta.base.errors import Refused

LONGEST = 1000
MOST_FORMS = 500
_BRACES = re.compile(r"\{([^{}]*)\}")


def matcher(glob: str) -> Callable[..., bool]:
    """Whether any of a file's relative names fits. Commas part several globs, and `!` starts one to leave out."""
    glob = glob.strip()
    if len(glob) > LONGEST:
        raise Refused(f"A glob has at most {LONGEST:,} characters.")
    if re.search(r"[@+!?*]\(.*\)|\(.*\|.*\)|\\[.dw]|\.\*\w*\$|\A\^|\{\d+\.\.\d+\}", glob):
        raise Refused(f"{glob} is no glob that Neo understands. It takes *, **, ?, [a-z], {{a,b}} and a leading !.")
    forms = _expanded(glob)
    if any(form.count("{") != form.count("}") for form in forms):
        raise Refused(f"The braces of {glob} do not pair up. Write alternatives as *.{{py,js}}.")
    parts = [part for form in forms for part in re.split(r"\s*,\s*|\s+(?=[!*])", form) if part]
    kept = [part for part in parts if not part.startswith("!")]
    wanted = _pattern([*kept, *forms, glob]) if kept else None
    unwanted = _pattern([part[1:] for part in parts if part.startswith("!")])

    def fits(*names: str) -> bool:
        return (not wanted or any(map(wanted.fullmatch, names))) and not any(map(unwanted.fullmatch, names))

    return fits


def _expanded(glob: str) -> list[str]:
    forms = [glob]
    while any(_BRACES.search(form) for form in forms):
        forms = list(dict.fromkeys(one for form in forms for one in _once(form)))
        if len(forms) > MOST_FORMS:
            raise Refused(f"The glob has over {MOST_FORMS} alternatives. Use * for some of them.")
    return forms


def _once(form: str) -> list[str]:
    found = _BRACES.search(form)
    return (
        [form[: found.start()] + one.strip() + form[found.end() :] for one in found[1].split(",")] if found else [form]
    )


def _pattern(globs: list[str]) -> re.Pattern[str]:
    """A `*` may stand for a slash. A glob with no slash fits at any depth, and a folder fits all in it."""
    patterns = []
    for written in dict.fromkeys(globs):
        anywhere, glob = "" if "/" in written.rstrip("/") else r"(?:.*/)?(?=[^/]*\Z)", written.removeprefix("./")
        literal = re.escape(glob.replace("\\", "").rstrip("/"))  # for a name such as [id].tsx
        patterns.append(f"{'(?:.*/)?' * bool(anywhere)}{literal}(?:/.*)?")
        patterns += [anywhere + translate(form) for form in _expanded(re.sub(r"(\*\*/)+", "{,*/}", glob))]
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns) or "(?!)", re.DOTALL)
