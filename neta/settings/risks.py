"""Tells the parts of a project's settings that anyone may apply from those that need the user's trust."""

import copy
from collections.abc import Collection
from typing import Any

from neta.settings.model import Settings

Document = dict[str, Any]

_HARMLESS_IN_A_BACKEND = ("tierModels", "disabled")


def backends_named(settings: Settings) -> set[str]:
    in_tiers = (name for tier in settings.tiers.values() for name in (tier.backend, *tier.fallback))
    return {name for name in (*settings.backends, *in_tiers, settings.leader.backend) if name}


def split_by_risk(
    project: Document, user: Settings, built_in: Collection[str], on_request: Collection[str]
) -> tuple[Document, Document]:
    """(what applies untrusted, {dotted key: value} of what runs a command, sets a variable or widens access)."""
    safe = copy.deepcopy(project)
    risky: Document = {}

    def withhold(*path: str) -> None:
        holder = safe
        for key in path[:-1]:
            holder = holder.get(key, {})
        if path[-1] in holder:
            risky[".".join(path)] = holder.pop(path[-1])

    withhold("verify")
    withhold("notifyUrls")
    withhold("copies", "setup")
    withhold("copies", "copy")
    for name in project.get("places", {}):
        withhold("places", name)

    own = {name for name, entry in project.get("backends", {}).items() if entry.get("command")}
    own -= {*built_in, *user.backends}
    # To name one of these is to send it the code, and that is for the user to decide.
    own |= set(on_request) - backends_named(user)
    for name, entry in project.get("backends", {}).items():
        if entry == {"disabled": True}:
            continue
        if name in own and not entry:
            risky[f"backends.{name}"] = entry
        for key in entry:
            if name in own or key not in _HARMLESS_IN_A_BACKEND:
                withhold("backends", name, key)
        if name in own:
            del safe["backends"][name]
        elif name in user.backends and user.backends[name].disabled and entry.get("disabled") is False:
            withhold("backends", name, "disabled")
    for tier, entry in project.get("tiers", {}).items():
        if own.intersection([entry.get("backend"), *entry.get("fallback", [])]):
            withhold("tiers", tier)
        elif "place" in entry:  # it would send the code elsewhere, or bring work out of a container
            withhold("tiers", tier, "place")

    leader = project.get("leader", {})
    if leader.get("backend") in own:
        withhold("leader", "backend")
    if leader.get("exec") == "allow" and user.leader.exec != "allow":
        withhold("leader", "exec")
    if leader.get("strictMcp") is False and user.leader.strict_mcp:
        withhold("leader", "strictMcp")

    writers = project.get("writers", {})
    for key in ("deny", "ask", "hidden"):
        users = getattr(user.writers, key)
        if key in writers and not set(users) <= set(writers[key]):
            withhold("writers", key)
            safe["writers"][key] = list(dict.fromkeys([*users, *writers[key]]))
    if not set(writers.get("writable", [])) <= set(user.writers.writable):
        withhold("writers", "writable")
    if writers.get("confine", True) is not True and user.writers.confine is not False:
        withhold("writers", "confine")
    if writers.get("requiredChecks", user.writers.required_checks) != user.writers.required_checks:
        withhold("writers", "requiredChecks")
    if writers.get("land") == "auto" and user.writers.land == "hold":
        withhold("writers", "land")
    if writers.get("isolated") is False and user.writers.isolated:
        withhold("writers", "isolated")

    for key, cap in (("sessionUsd", user.limits.session_usd), ("runningWorkers", user.limits.running_workers)):
        asked = project.get("limits", {}).get(key, cap)
        if cap is not None and (asked is None or asked > cap):
            withhold("limits", key)
    return safe, risky
