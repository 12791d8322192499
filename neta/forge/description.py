"""A pull request's description: our parts, set into the repository's template, and kept apart from people's edits."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from neta.base.files import read_text
from neta.base.text import encodable, outside_code

TEMPLATE_LIMIT = 20_000
_END = "<!-- /neta -->"
_EVIDENCE = re.compile(rf"(?ms)^<!-- neta (\w+) -->$.*?^{_END}$")
_WHAT, _WHY = r"summary|description|overview|what|changes", r"why|motivation|context|rationale|problem"
_PROOF = r"\btest|verif|validat|evidence"


class Description(NamedTuple):
    title: str
    what: str
    why: str
    evidence: str


def template_in(root: Path) -> str:
    """Where GitHub looks, in any case of letters. Of a folder of templates, only a single one is a default."""
    folders = [folder for folder in (root / ".github", root, root / "docs") if folder.is_dir()]
    named = [path for folder in folders for path in sorted(folder.iterdir()) if _is_template(path)]
    within = [file for path in named if path.is_dir() for file in path.glob("*.md")]
    for path in [*named, *(within if len(within) == 1 else [])]:
        if path.is_file() and path.resolve().is_relative_to(root.resolve()):  # a link could publish any file
            return read_text(path, TEMPLATE_LIMIT)
    return ""


def _is_template(path: Path) -> bool:
    return bool(re.fullmatch(r"pull[_-]request[_-]template(\.md|\.txt)?", path.name.lower()))


def compose(parts: Description, template: str) -> str:
    """All of the template stays, and no box in it is ticked."""
    sections = _sections(template.strip())
    taken: set[int] = set()

    def place(text: str, words: str, first_only: bool = False) -> bool:
        for index, (heading, body) in enumerate(sections[: 2 if first_only else None]):
            if index not in taken and re.search(words, heading, re.IGNORECASE):
                sections[index] = (heading, f"{text}\n\n{body}")
                taken.add(index)
                return True
        return False

    slot = f"<!-- neta 0 -->\n{_END}"
    proof_placed = place(slot, _PROOF)
    has_why = any(re.search(_WHY, heading, re.IGNORECASE) for heading, _ in sections[2:])
    lead = parts.what if has_why and place(parts.why, _WHY) else f"{parts.what}\n\n{parts.why}"
    pieces = [] if place(lead, f"{_WHAT}|{_WHY}", first_only=True) else [lead]
    pieces += [piece.strip() for section in sections for piece in section]
    pieces += [] if proof_placed else ["## Evidence", slot]
    frame = "\n\n".join(filter(None, pieces))
    return _with_evidence(frame, parts.evidence, _digest(frame))


def revise(body: str, parts: Description, template: str) -> str:
    """Once somebody has edited it, only the evidence is ours to change."""
    body = body.replace("\r\n", "\n")
    found = _EVIDENCE.search(body)
    if not body.strip() or (found and found[1] == _digest(body)):
        return compose(parts, template)
    frame = body if found else f"{body.rstrip()}\n\n## Evidence\n\n<!-- neta 0 -->\n{_END}"
    return _with_evidence(frame, parts.evidence, "0")


def _with_evidence(frame: str, evidence: str, digest: str) -> str:
    inner = re.sub("<!-- (/?neta)", r"<! -- \1", evidence)
    return _EVIDENCE.sub(lambda _: f"<!-- neta {digest} -->\n\n{inner}\n\n{_END}", frame, count=1)


def _digest(body: str) -> str:
    return hashlib.sha256(encodable(_EVIDENCE.sub("", body, count=1)).strip().encode()).hexdigest()[:12]


def _sections(template: str) -> list[tuple[str, str]]:
    """(heading, text). The first has no heading."""
    bare = re.sub(r"(?s)<!--.*?-->", lambda found: " " * len(found[0]), outside_code(template))
    headings = list(re.finditer(r"(?m)^(#{1,6} .*|\*\*.*\*\*:?[ \t]*)$", bare))
    starts = [*(heading.start() for heading in headings), len(template)]
    titled = [
        (template[h.start() : h.end()], template[h.end() : end]) for h, end in zip(headings, starts[1:], strict=True)
    ]
    return [("", template[: starts[0]]), *titled]
