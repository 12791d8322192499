"""Finds tests that a change deleted, switched off, or left asserting less or something else."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from neta.repo import objects
from neta.repo.assertions.matching import Assertion, lost_assertions
from neta.repo.git import Git
from neta.repo.objects import Edits

_TEST_PATH = re.compile(
    r"(?:^|/)(?:[Tt]ests?|specs?|__tests__|e2e|t|[\w.]+[._-][Tt]ests?)/"
    r"|(?:^|/)(?:test[_-][^/]*|tests?\.\w+|[^/]*[._-](?:tests?|spec|cy|unittest)\.\w+|[^/]*(?:Tests?|Spec|IT)\.\w+)$"
    r"|\.(?:bats|feature)$"
)
_TITLE = r"""(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`)"""


@dataclass(frozen=True)
class _Language:
    suffixes: str
    test: str  # one group, or several of which one matches: the test's name
    skip: str
    comment: str = r"^[ \t]*//.*|^[ \t]*/\*(?s:.*?)(?:\*/|\Z)"


_HASH_COMMENT = r"^[ \t]*#.*"
_LANGUAGES = (
    _Language(
        "py",
        r"^[ \t]*(?:async )?def (test\w*)",
        r"\bmark\.(?:skip|skipif|xfail)\b|\bpytest\.(?:skip|xfail|importorskip)\(|\bskipTest\(|\braise [\w.]*SkipTest"
        r"|@(?:unittest\.)?(?:skip|skipIf|skipUnless|expectedFailure)\b|\b__test__ *= *False",
        _HASH_COMMENT,
    ),
    _Language(
        "js jsx mjs cjs ts tsx mts cts dart",
        rf"(?<![\w.])(?:Deno\.)?(?:[xf]?it|x?test|testWidgets)(?:\.(?:skip|only|todo|concurrent|failing|fixme))*"
        rf"(?:\(\s*({_TITLE})|\.(each)\b)",
        r"\b(?:it|test|describe|suite|context|this|t)(?:\.concurrent)?\.(?:skip|skipIf|only|todo|failing|fixme)\b"
        r"|(?<![\w.])(?:xit|xtest|xdescribe|fit|fdescribe)\(|\bskip: *true",
    ),
    _Language(
        "go",
        r"^func (?:\([^)\n]*\) )?((?:Test|Fuzz|Example)\w*)",
        r"\.Skip(?:f|Now)?\(|^//go:build ignore",
        r"^[ \t]*//(?!go:build).*|^[ \t]*/\*(?s:.*?)(?:\*/|\Z)",
    ),
    _Language("rs", r"#\[(?:\w+::)?(?:rs)?test\b[^{}]{0,400}?\bfn (\w+)", r"#\[ignore\b"),
    _Language(
        "java kt scala groovy",
        rf"@(?:Parameterized|Repeated)?Test\b[^{{}}]{{0,400}}?\b(?:void|fun|def) (\w+|{_TITLE})|\btest\(({_TITLE})",
        r"@(?:Disabled\w*|Ignore)\b|\benabled *= *false|\bassume(?:True\(false|False\(true)",
    ),
    _Language(
        "cs",
        r"\[(?:Fact|Theory|Test|TestMethod)\b[^{}]{0,400}?\b(?:void|Task) (\w+)",
        r"\bSkip *= *\"|[\[ ]Ignore[(\]]|\bAssert\.(?:Ignore|Inconclusive)\(",
    ),
    _Language(
        "rb exs",
        rf"^[ \t]*(?:def (test_\w*)|x?(?:it|specify|scenario|test)[ (]+({_TITLE}))",
        r"^[ \t]*(?:skip|pending|xit|xspecify|xdescribe|xcontext|fit|fdescribe)\b|\bskip: |@(?:module)?tag :skip",
        _HASH_COMMENT,
    ),
    _Language("php", rf"\bfunction (test\w*)|^(?:it|test)\(({_TITLE})", r"markTest(?:Skipped|Incomplete)\(|->skip\("),
    _Language("swift", r"\bfunc (test\w*)|@Test\b[^{}]{0,400}?\bfunc (\w+)", r"\bXCTSkip|\.disabled\("),
    _Language(
        "c cc cpp cxx",
        rf"^[ \t]*(?:TEST(?:_[FP])?\(\s*\w+,\s*(\w+)|TEST_CASE\(({_TITLE})|(?:static )?void (test\w*)\()",
        r"\bDISABLED_\w|\bGTEST_SKIP\b",
    ),
    _Language("sh bash bats", rf"^[ \t]*(?:@test ({_TITLE})|(test\w*) *\(\))", r"^[ \t]*skip\b", _HASH_COMMENT),
    _Language("feature", r"^[ \t]*Scenario(?: Outline)?: *(.*)", r"@(?:skip|ignore|wip)\b", _HASH_COMMENT),
)
_BY_SUFFIX = {suffix: language for language in _LANGUAGES for suffix in language.suffixes.split()}


# Where the usual runner finds tests by the file's name.
_COLLECTED = re.compile(r"(?:^|/)(?:test[^/]*\.py|[^/]*_test\.(?:py|go)|[^/]*(?<!\.py)(?<!\.go))$")
_WHOLE_FILE = ""


@dataclass(frozen=True)
class _Suite:
    tests: Counter[str]
    skips: Counter[str]  # by the name of the test that each marker is on


def weakened_tests(git: Git, edits: Edits) -> list[str]:
    candidates = {path: edit for path, edit in edits.items() if _may_hold_tests(path)}
    if not any(old for old, _ in candidates.values()):
        return []
    texts = objects.read_texts(git, [version for edit in candidates.values() for version in edit])
    suites = {
        path: (_suite(path, texts[old]), _suite(path, texts[new]))
        for path, (old, new) in candidates.items()
        if old in texts and new in texts
    }
    # A test that leaves one file and appears in another has moved, and takes its markers along.
    gained = _total(new.tests - old.tests for old, new in suites.values())
    collected = _total(new.tests - old.tests for path, (old, new) in suites.items() if _COLLECTED.search(path))
    lost = _total(old.tests - new.tests for old, new in suites.values())
    skips_lost = _total(old.skips - new.skips for old, new in suites.values())
    arrived = {new for old, new in candidates.values() if not old}

    changed = {path: (texts[candidates[path][0]], texts[candidates[path][1]]) for path in suites}
    loosened = assertions_lost(changed)

    flagged = []
    for path, (old_entry, new_entry) in sorted(candidates.items()):
        deleted = not new_entry and old_entry not in arrived and bool(_TEST_PATH.search(path))
        weaker = deleted
        if path in suites:
            old, new = suites[path]
            vanished = (old.tests - new.tests - (collected if _COLLECTED.search(path) else gained)).total()
            renamed = (new.tests - old.tests - lost).total()
            # A test that is skipped from birth weakens nothing.
            veterans = {*old.tests, *(new.tests & lost)}
            marked = {name for name in new.skips - old.skips if name in old.tests or not skips_lost[name]}
            skipped = bool(veterans) and not marked.isdisjoint({_WHOLE_FILE, *veterans})
            weaker = vanished > renamed or skipped or (deleted and not old.tests and _is_script(path, texts[old_entry]))
        if weaker or path in loosened:
            flagged.append(path)
    return flagged


def assertions_lost(texts: dict[str, tuple[str, str]]) -> dict[str, list[Assertion]]:
    """`texts` has each file before and after."""
    return lost_assertions(
        {path: (_assertions(path, old, old), _assertions(path, new, old)) for path, (old, new) in texts.items()}
    )


def _assertions(path: str, text: str, before: str) -> list[Assertion]:
    suffix, is_test = path.rpartition(".")[2], is_test_path(path)
    if not (is_test or "test" in text):
        return []
    from neta.repo.assertions.in_code import assertions_in_code
    from neta.repo.assertions.in_shell import assertions_in_shell
    from neta.repo.assertions.syntax import GRAMMARS

    if suffix in ("sh", "bash") or re.match(r"#!.*\b(?:ba|da|z)?sh\b", before or text):
        return assertions_in_shell(text)
    return assertions_in_code(suffix, text, tests_only=not is_test) if suffix in GRAMMARS else []


def is_test_path(path: str) -> bool:
    return bool(_TEST_PATH.search(path))


def _total(counters: Iterable[Counter[str]]) -> Counter[str]:
    return Counter(name for counter in counters for name in counter.elements())


def _may_hold_tests(path: str) -> bool:
    suffix = PurePosixPath(path).suffix[1:]
    return suffix == "rs" or (
        suffix in (*_BY_SUFFIX, "t", "pl", "lua", "R", "sql", "") and bool(_TEST_PATH.search(path))
    )


def _is_script(path: str, text: str) -> bool:
    """Whether a file with no named tests is a test in itself, rather than a helper."""
    name = path.rpartition("/")[2]
    if "." not in name:
        return text.startswith("#!")
    return bool(text.strip()) and bool(_TEST_PATH.search(name) or name.endswith((".sh", ".t")))


def _suite(path: str, text: str) -> _Suite:
    language = _BY_SUFFIX.get(path.rpartition(".")[2])
    if language is None:
        return _Suite(Counter(), Counter())
    code = re.sub(language.comment, "", text, flags=re.MULTILINE)
    tests = list(re.finditer(language.test, code, re.MULTILINE))
    markers = re.finditer(language.skip, code, re.MULTILINE)
    return _Suite(Counter(map(_name, tests)), Counter(_owner(marker, tests) for marker in markers))


def _name(test: re.Match[str]) -> str:
    return test[test.lastindex or 0].strip("\"'`").removeprefix("DISABLED_")


def _owner(marker: re.Match[str], tests: list[re.Match[str]]) -> str:
    """A marker stands in a test's heading, before it as an annotation, or in its body. Any other is on the file."""
    if re.search(r"only|fit|fdescribe", marker[0]):  # these switch all the other tests off
        return _WHOLE_FILE
    line = marker.string[marker.string.rfind("\n", 0, marker.start()) + 1 : marker.end()]
    following = bisect(tests, marker.start(), key=re.Match.end)
    leads = re.match(r"\s*(?:@|#?\[|x?(?:describe|context|suite))", line)
    if following < len(tests) and (leads or tests[following].start() < marker.end()):
        return _name(tests[following])
    return _name(tests[following - 1]) if following and line[0].isspace() else _WHOLE_FILE
