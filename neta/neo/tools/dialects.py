"""Puts a call that a model learnt from another agent into Neo's words. What is not plain is left to be refused."""

import math
import re
import shlex
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from neta.base.errors import Refused
from neta.base.text import folded
from neta.neo.base.messages import ToolUse
from neta.neo.base.schema import Json
from neta.neo.providers.loose_json import loads
from neta.neo.tools.base import ToolRegistry

_PATCHERS = "apply_patch patch apply_diff"
_EDITORS = "str_replace_editor str_replace_based_edit_tool text_editor"  # whose `command` says what they do
_STOPPERS = "kill_shell kill_bash task_stop"
_TOOLS = {
    "read_file": "read view view_file open_file cat view_image",
    "write_file": "write create_file write_to_file save_file",
    "edit_file": f"edit multi_edit str_replace replace search_replace replace_string_in_file {_PATCHERS} {_EDITORS}",
    "list_files": "ls list glob find list_dir list_directory find_files file_search",
    "search_files": "grep rg search grep_search grep_files search_file_content",
    "shell": "bash sh exec terminal run_command execute_command execute_bash exec_command shell_command "
    "run_shell_command run_terminal_cmd run_in_terminal local_shell container.exec",
    "job": f"bash_output task_output {_STOPPERS}",
    "workflow": "todo_write update_plan write_todos",
    "web_fetch": "fetch fetch_url",
    "web_search": "search_web",
    "skill": "load_skill use_skill activate_skill",
}
_PATH = "file_path file filename target_file absolute_path relative_path"
_FOLDER = f"{_PATH} dir directory folder dir_path directory_path target_directory"
_EDIT = {
    "old": "old_string old_str old_text search find",
    "new": "new_string new_str new_text replace replacement",
    "all": "replace_all allow_multiple",
}
# Neo's name for an argument, and the others. Those under "" say nothing that changes what is done.
_ARGUMENTS: dict[str, dict[str, str]] = {
    "read_file": {"path": _PATH, "offset": "start_line line_start start", "limit": "n_lines num_lines max_lines"},
    "write_file": {"path": _PATH, "content": "contents text file_text file_content", "": "line_count"},
    "edit_file": {"path": _PATH, **_EDIT, "patch": "diff input patch_text", "": "instruction instructions"},
    "list_files": {"path": _FOLDER, "pattern": "glob glob_pattern query include", "": "recursive depth limit"},
    "search_files": {
        "path": _FOLDER,
        "query": "text search",
        "glob": "include includes include_pattern file_pattern file_glob",
        "regex": "is_regex is_regexp use_regex regexp",
        "max_results": "limit head_limit max_count",
        "context": "-C context_lines",
        "before": "-B",
        "after": "-A",
        "": "-n multiline",
    },
    "shell": {
        "command": "cmd script",
        "cwd": "workdir working_directory directory dir_path",
        "background": "run_in_background is_background",
        "timeout_seconds": "timeout_s timeout_sec timeout_secs",
        "": "requires_approval yield_time_ms max_output_tokens login sandbox_permissions with_escalated_permissions",
    },
    "job": {"id": "job job_id bash_id shell_id task_id", "stop": "kill", "wait_seconds": "wait timeout_seconds"},
    "workflow": {"steps": "todos plan items"},
    "web_fetch": {"": "prompt format"},
    "web_search": {"max_results": "num_results limit count"},
    "skill": {"name": "skill skill_name command", "": "args"},
}
_REMARKS = "description explanation justification reason"
_STEP = {"text": "content step title description", "": "id active_form priority"}
_STATUSES = {"in_progress": "active", "completed": "done", "cancelled": "skipped"}
_SUFFIXES = {"python": "py,pyi", "js": "js,jsx,mjs,cjs", "ts": "ts,tsx", "rust": "rs", "ruby": "rb", "yaml": "yml,yaml"}
_PATCH_COMMAND = re.compile(r"\s*apply_?patch\s+(?:<<-?\s*['\"]?(\w+)['\"]?\n(.*)\n\s*\1|'(.*)')\s*", re.DOTALL)


def tool_named(name: str, offered: Collection[str]) -> str | None:
    """The one offered tool that a name can mean."""
    if name in offered:
        return name
    bare = _bare(name)
    meant = [one for one in offered if _among(bare, f"{one} {_TOOLS.get(one, '')}")]
    if not meant:  # an MCP tool, with less of its server's name or more
        served = [one for one in offered if one not in _TOOLS]  # an absent server's `shell` is another machine's
        meant = [one for one in served if bare in _spellings(one) or folded(one) in _spellings(name)]
    return meant[0] if len(meant) == 1 else None


def translated(call: ToolUse, tools: ToolRegistry) -> list[ToolUse]:
    """Usually one call; for a patch, one for each file."""
    name = tool_named(call.name, tools.names)
    if call.fault or name is None:
        return [call]
    try:
        parts = _parts(name, _bare(call.name), _typed(call.arguments, tools.get(name).schema))
    except Refused as error:
        return [replace(call, fault=str(error))]
    ids = [call.id] if len(parts) == 1 else [f"{call.id}-{number}" for number in range(1, len(parts) + 1)]
    return [ToolUse(one, tool, arguments) for one, (tool, arguments) in zip(ids, parts, strict=True)]


def _parts(name: str, called: str, given: Json) -> list[tuple[str, Json]]:
    if name not in _ARGUMENTS:
        return [(name, given)]
    if _among(called, _EDITORS):
        name, given = _editor_command(given)
    arguments = _renamed(given, _ARGUMENTS[name] | {"": f"{_ARGUMENTS[name].get('', '')} {_REMARKS}"})
    if name in _CONVERSIONS:
        _CONVERSIONS[name](arguments)
    if _among(called, _STOPPERS):
        arguments["stop"] = True
    if name == "shell" and (found := _PATCH_COMMAND.fullmatch(str(arguments.get("command")))):
        return _patch_calls(found[2] or found[3] or "", folder=str(arguments.get("cwd", "")))
    if name == "edit_file" and isinstance(arguments.get("patch"), str) and arguments.keys() <= {"patch", "path"}:
        return _patch_calls(arguments["patch"], path=str(arguments.get("path", "")))
    return [(name, arguments)]


def _patch_calls(patch: str, path: str = "", folder: str = "") -> list[tuple[str, Json]]:
    from neta.neo.tools.patches import file_calls  # most models never send one

    return file_calls(patch, path, folder)


def _bare(name: str) -> str:
    return folded(re.sub(r"\A(functions?|tools?|default_api)[.:/]|:\d+\Z|<\|.*", "", name.strip()))


def _among(word: str, names: str) -> bool:
    return folded(word) in map(folded, names.split())


def _spellings(name: str) -> list[str]:
    parts = name.split("__", 2)
    if len(parts) < 3 or parts[0] != "mcp":
        return []
    return [folded(parts[2]), *(folded(f"{parts[1]}{mark}{parts[2]}") for mark in "_.:/")]


def _typed(arguments: Json, schema: Json) -> Json:
    """A call written as tags has only texts, and some models write a list as one."""
    properties, typed = schema.get("properties"), dict(arguments)
    for key, value in arguments.items():
        declared = properties.get(key) if isinstance(properties, dict) else None
        kind = declared.get("type") if isinstance(declared, dict) else None
        if isinstance(value, str) and kind in ("array", "object", "integer", "number", "boolean"):
            with suppress(ValueError, RecursionError):
                typed[key] = loads(value.lower() if kind == "boolean" else value)
    return typed


def _renamed(given: Json, table: dict[str, str]) -> Json:
    renamed: Json = {}
    for key, value in given.items():
        name = next((name for name, others in table.items() if _among(key, f"{name} {others}")), key)
        if name and value is not None and renamed.setdefault(name, value) != value:
            raise Refused(f"'{name}' is given twice, also as '{key}', with different values. Keep one.")
    return renamed


def _take(arguments: Json, names: str) -> Any:
    """Removes the argument, under whichever of its names."""
    return next((arguments.pop(key) for key in list(arguments) if _among(key, names)), None)


def _number(value: Any, name: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    raise Refused(f"{name} must be a number.")


def _is_on(value: Any) -> bool:
    return str(value).lower() in ("true", "1", "yes")


def _editor_command(given: Json) -> tuple[str, Json]:
    rest = {key: value for key, value in given.items() if key != "command"}
    name = {"view": "read_file", "create": "write_file", "str_replace": "edit_file"}.get(str(given.get("command")))
    if name is None:
        raise Refused("Only view, create and str_replace are understood. Use edit_file, with old and new.")
    return name, ({"new_str": ""} | rest if name == "edit_file" else rest)


def _read(arguments: Json) -> None:
    last = _take(arguments, "end_line line_end end")
    if (span := _take(arguments, "view_range line_range range")) is not None:
        bounds = re.findall(r"(?<!\d)-?\d+", str(span))
        if len(bounds) != 2:
            raise Refused("A range is a first line and a last one. Or give offset and limit.")
        arguments["offset"], last = bounds
    if last is not None and _number(last, "The last line") > 0:
        arguments["limit"] = _number(last, "The last line") - max(_number(arguments.get("offset", 1), "offset"), 1) + 1


def _edit(arguments: Json) -> None:
    if (expected := _take(arguments, "expected_replacements")) is not None:
        arguments.setdefault("all", _number(expected, "expected_replacements") > 1)
    if isinstance(edits := arguments.get("edits"), list):
        arguments["edits"] = [_renamed(one, _EDIT) if isinstance(one, dict) else one for one in edits]


def _search(arguments: Json) -> None:
    if "query" not in arguments and isinstance(arguments.get("regex"), str):
        arguments["pattern"] = arguments.pop("regex")
    if (pattern := _take(arguments, "pattern")) is not None:
        literal = _is_on(_take(arguments, "literal fixed_strings"))
        arguments.update({"glob": pattern} if "query" in arguments else {"query": pattern, "regex": not literal})
    if (loose := _take(arguments, "-i ignore_case case_insensitive")) is not None:
        arguments["case_sensitive"] = not _is_on(loose)
    if isinstance(arguments.get("glob"), list):
        arguments["glob"] = ",".join(map(str, arguments["glob"]))
    if "glob" not in arguments and (kind := _take(arguments, "type")):
        arguments["glob"] = f"*.{{{_SUFFIXES[kind]}}}" if str(kind) in _SUFFIXES else f"*.{kind}"
    if _take(arguments, "output_mode") in ("files_with_matches", "count"):
        arguments["by_file"] = True


def _shell(arguments: Json) -> None:
    if (millis := _take(arguments, "timeout_ms")) is not None:
        arguments["timeout_seconds"] = _number(millis, "timeout_ms") / 1000
    if (time := _take(arguments, "timeout")) is not None:  # some agents count seconds, and some milliseconds
        number = _number(time, "timeout")
        arguments["timeout_seconds"] = number / 1000 if number >= 1000 and number not in (1200, 1800, 3600) else number
    words = arguments.get("command")
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        wrapped = len(words) == 3 and re.fullmatch(r"(.*/)?(ba|z)?sh -l?c", " ".join(words[:2]))
        if len(words) == 2 and _among(words[0], "apply_patch"):
            arguments["command"] = f"apply_patch '{words[1]}'"
        else:
            arguments["command"] = words[-1] if wrapped or len(words) == 1 else shlex.join(words)


def _job(arguments: Json) -> None:
    _shell(arguments)
    seconds, blocks = arguments.pop("timeout_seconds", 0), _take(arguments, "block")
    if blocks is None or _is_on(blocks):
        arguments.setdefault("wait_seconds", seconds or (30 if blocks else 0))


def _workflow(arguments: Json) -> None:
    if isinstance(steps := arguments.get("steps"), list):
        steps = [_renamed(step, _STEP) if isinstance(step, dict) else {"text": step} for step in steps]
        for step in steps:
            step["status"] = _STATUSES.get(str(step.get("status")), step.get("status", "pending"))
        arguments["steps"] = steps


_CONVERSIONS: dict[str, Callable[[Json], None]] = {
    "read_file": _read,
    "edit_file": _edit,
    "search_files": _search,
    "shell": _shell,
    "job": _job,
    "workflow": _workflow,
}
