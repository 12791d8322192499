"""`neta doctor` and `neta completion`."""

import json
import os
import shutil
import sys
from typing import TYPE_CHECKING

import click

from neta.base.text import count, one_line
from neta.cli.options import json_option

if TYPE_CHECKING:
    from neta.backends.findings import Finding

_MARKS = {"ok": ("✓", "32"), "note": ("-", "2"), "warning": ("!", "33"), "fault": ("✗", "31")}


def print_findings(findings: list["Finding"]) -> None:
    from neta.panes.watch import cells

    columns = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else 10_000
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    indent = max(len(finding.subject) for finding in findings) + 4
    for subject, verdict, detail in findings:
        mark, style = _MARKS[verdict]
        lines = cells.wrap(one_line(detail, 2000), max(columns - indent, 20))
        lead = cells.paint([(style if coloured else "", mark), ("", f" {subject}".ljust(indent - 1))], indent, coloured)
        print(lead + f"\n{' ' * indent}".join(lines))


@click.command()
@json_option
def doctor(as_json: bool) -> int:
    """Check what is installed, logged in and sandboxed.

    Each fault comes with its cure, and makes the exit code 1.
    """

    from neta.base.home import current_directory
    from neta.launch.checkup import examine

    findings = examine(current_directory())
    faults = sum(finding.verdict == "fault" for finding in findings)
    if as_json:
        print(json.dumps({"ok": not faults, "checks": [finding._asdict() for finding in findings]}, indent=2))
        return int(bool(faults))
    print_findings(findings)
    print(f"\n{count(faults, 'fault')} to mend." if faults else "\nReady. Run `neta` in a project.")
    return int(bool(faults))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, workers and sessions.

    \b
    bash, in ~/.bashrc:    eval "$(neta completion bash)"
    zsh, in ~/.zshrc:      eval "$(neta completion zsh)"
    fish, in config.fish:  neta completion fish | source
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    print(completer(context.find_root().command, {}, "neta", "_NETA_COMPLETE").source())


COMMANDS = [doctor, completion]
