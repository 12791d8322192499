"""Looks at a workspace's loop, or stops it, from any process."""

import time
from pathlib import Path

from neta.base.text import count, one_line
from neta.neo.base.schema import Json
from neta.neo.config.model import Config
from neta.neo.ralph.loop import lease_for
from neta.neo.ralph.records import LEDGER, LedgerEntry, Records
from neta.repo.layout import find_layout

ENTRIES_SHOWN = 8


def status(workspace: Path, config: Config) -> Json:
    holder = lease_for(find_layout(workspace)).holder()
    checkpoint = Records(workspace, config).load()
    fields = {"state", "message", "run", "goal", "prd", "feature", "features", "iteration", "updated"}
    known = checkpoint.model_dump(include=fields) if checkpoint else dict.fromkeys(sorted(fields))
    state = "running" if holder else "interrupted" if known["state"] == "running" else known["state"] or "none"
    beat = {"pid": holder and holder.pid, "heartbeat_seconds": holder and round(holder.silence, 1)}
    return known | {"state": state} | beat


def described(workspace: Path, config: Config) -> str:
    now, holder = status(workspace, config), lease_for(find_layout(workspace)).holder()
    commands = [one_line(command) for command in config.ralph_verify_commands]
    lines = [
        f"Ralph: running in {holder}." if holder else _headline(now),
        f"Checks: {'; '.join(commands) or 'none, so nothing would be verified (ralph_verify_commands)'}",
        f"Limit: {count(config.ralph_max_iterations, 'iteration')} for each goal",
    ]
    if config.ralph:
        lines.append("Every prompt runs in the loop.")
    if now["run"]:
        place = f"{now['prd']}, feature {now['feature']} of {now['features']}: " if now["prd"] else ""
        lines.append(f"Goal: {one_line(place + now['goal'], 400)}")
        entries = [entry for entry in Records(workspace, config).latest(ENTRIES_SHOWN) if entry.run == now["run"]]
        lines += [f"Iterations, from {LEDGER}:", *map(_line, entries)] if entries else []
    return "\n".join(lines)


async def stop(workspace: Path) -> str:
    stopped = await lease_for(find_layout(workspace)).stop()
    return "The loop has stopped." if stopped else "No Ralph loop is running here."


def _headline(now: Json) -> str:
    if now["state"] == "none":
        return "Ralph: no loop has run here."
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(now["updated"]))
    message = now["message"] or "Its process was killed. Give the same goal again to go on."
    return f"Ralph: {now['state']}, {when}. {one_line(message, 600)}"


def _line(entry: LedgerEntry) -> str:
    usd = (entry.cost or {}).get("usd")
    cost = f", ${usd:.4f}" if isinstance(usd, float) else ""
    verdict = entry.verdict.replace("_", " ")
    return f"  {entry.iteration}. {verdict}, {count(len(entry.changed), 'file')}{cost}: {one_line(entry.summary, 100)}"
