"""A patch gives exactly the files that it describes, or is refused."""

import difflib
from contextlib import suppress

import pytest

from fixtures.fuzz import mangled, promptly, pumped, seeded
from neta.base.errors import Refused
from neta.neo.tools.patches import file_calls, patched

# Lines that look like a patch's own, with or without a mark before them.
LINES = ["a", "b", "c", "a ", " b", "", "", "-- x", "++ y", "@@", "\\ No newline", "*** End Patch", "```", "\f", "é’"]
LINES += ["*** Add File: z", "diff --git a/z b/z", "old mode 1", "=======", "<<<<<<< SEARCH", "** End of File"]
NAMES = ["f", "a/g", "with space", "né", 'q"uote', "b/h"]
PIECES = [*"\n\r -+@\\*\t\0,", "\n@@ ", "\n@@ -0,0 +1 @@\n", "9" * 5000, "\n--- a\n+++ b\n", "\n*** Move to: m\n"]
PIECES += ["\n*** End of File\n", "\n*** Update File: f\n", "\n<<<<<<< SEARCH\n", "\n=======\n", "/dev/null", "\n a"]


def a_text(chance):
    return "".join(f"{line}\n" for line in chance.choices(LINES, k=chance.choice((0, 1, 3, 6, 12))))


def changed(chance, text):
    lines = text.split("\n")
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(lines))
        lines[start : min(start + chance.randrange(3), len(lines) - 1)] = chance.choices(LINES, k=chance.randrange(3))
    return "\n".join(lines)


def applied(files, patch, path=""):
    """The files after the patch, as the tools would leave them; None if it is refused."""
    files = dict(files)
    with promptly(patch), suppress(Refused):
        for tool, given in file_calls(patch, path):
            source = given.get("source", given["path"])
            if tool == "write_file":
                files[given["path"]] = given["content"]
            elif source not in files or "edits" in given:
                return None
            elif given.get("delete"):
                del files[source]
            else:
                files[given["path"]] = patched(files[source], given["patch"])[0]
        return files
    return None


def enveloped(chance):
    old = a_text(chance) + "end\n"
    new = changed(chance, old)
    rows = list(difflib.unified_diff(old.split("\n")[:-1], new.split("\n")[:-1], n=chance.randint(1, 4), lineterm=""))
    body = "".join("@@\n" if row.startswith("@@") else f"{row}\n" for row in rows[2:])
    return old, new, f"*** Begin Patch\n*** Update File: f\n{body}*** End Patch\n"


@seeded
def test_a_diff_of_several_files_by_git(world, chance):
    def stage(files):
        world.sh("rm -rf ./*")
        for name, text in files.items():
            (world.repo / name).parent.mkdir(exist_ok=True)
            (world.repo / name).write_text(text)
        return world.sh("git add -A && git write-tree").strip()

    taken = 0
    for _ in range(20):
        old = {name: a_text(chance) for name in chance.sample(NAMES, 3)}
        new = {name: changed(chance, text) for name, text in old.items() if chance.random() < 0.85}
        new |= {name: a_text(chance) for name in chance.sample(NAMES, chance.randrange(2))}
        for files in (old, new):
            files.update({name: text.removesuffix("\n") for name, text in files.items() if chance.random() < 0.2})
        diff = world.sh(f"git diff --no-renames -U{chance.randrange(4)} {stage(old)} {stage(new)}")
        result = applied(old, diff)
        assert result in (new, None), diff
        taken += result is not None
    assert taken > 5


@seeded
def test_a_patch_with_no_line_numbers(chance):
    taken = 0
    for _ in range(1000):
        old, new, patch = enveloped(chance)
        result = applied({"f": old}, patch)
        assert result in ({"f": new}, None), (old, patch)
        assert applied({"f": old}, patch[: chance.randrange(len(patch) - 1)]) is None, patch
        taken += result is not None
    assert taken > 500


@seeded
def test_a_mangled_patch_is_applied_or_refused_and_touches_no_file_that_it_does_not_name(chance):
    for number in range(2000):
        old, _, patch = enveloped(chance)
        body = "".join(patch.splitlines(keepends=True)[2:-1]).replace("@@\n", "@@ -1,2 +1,2 @@\n")
        blocks = f"<<<<<<< SEARCH\n{old}=======\nnew\n>>>>>>> REPLACE"
        patch = chance.choice([patch, body, f"--- a/f\n+++ b/f\n{body}", f"--- /dev/null\n+++ b/n\n{body}", blocks])
        patch = mangled(chance, patch, PIECES) if number % 100 else pumped(chance, patch, PIECES, 100_000)
        result = applied({"f": old, "other": "kept"}, patch, "f")
        assert result is None or result["other"] == "kept"


@pytest.mark.parametrize(
    ("diff", "expected"),
    [
        ('--- /dev/null\n+++ "b/n\\303\\251\\"\\t"\n@@ -0,0 +1 @@\n+x\n', {"f": "-- a\nb\n", 'né"\t': "x\n"}),
        ("--- a/f\n+++ b/f\n@@ -1 +1 @@\n--- a\n+++ c\n@@ -2,0 +3 @@\n+d\n", {"f": "++ c\nb\nd\n"}),
        ("new file mode 100644\nindex 0..e\ndiff --git a/f b/f\n--- a/f\n+++ b/f\n@@\n-b\n", None),
        ("--- a/f\n+++ b/f\n@@\n-b\ndiff --git a/e b/e\ndeleted file mode 100644\nindex e..0\n", None),
        ("new file mode 120000\nindex 0..e\n--- /dev/null\n+++ b/link\n@@ -0,0 +1 @@\n+f\n", None),
    ],
    ids=["quoted-name", "rows-like-a-header", "empty-file-added", "empty-file-deleted", "link"],
)
def test_no_part_of_a_diff_is_misread_or_passed_over(diff, expected):
    assert applied({"f": "-- a\nb\n"}, diff) == expected
