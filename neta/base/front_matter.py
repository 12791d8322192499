"""The header of a role, a skill or a profile. A YAML parser would refuse much that people write there."""

import re


def front_matter(text: str, comments: bool = True) -> tuple[dict[str, str], str]:
    """The top-level keys of a YAML header, each value as one line of text; and the body.

    Without `comments`, a # in a value is part of it.
    """
    found = re.match(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", text, re.DOTALL)
    if not found:
        return {}, text.strip()
    header = {}
    lines = re.sub(r"(?m)^\s*#.*\n" if comments else r"(?m)^#.*\n", "", found[1] or "")
    for key, value in re.findall(r"(?m)^([\w-]+)[ \t]*:(.*(?:\n(?:[ \t-].*)?)*)", lines):
        value = " ".join(re.sub(r"\A\s*[>|][+-]?\s", "", value).split())
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        header[key.lower()] = value[1:-1] if quoted else re.sub(r" #.*", "", value) if comments else value
    return header, text[found.end() :].strip()
