"""Decides whether a shell command only reads. It allows what it knows, and objects to everything else."""

import os
import re
from collections.abc import Sequence

from neta.confine.guard.programs import Excuse
from neta.confine.guard.scope import Scope
from neta.confine.guard.walker import Walker
from neta.confine.guard.words import Objection

SIZE_LIMIT = 32_000


def objection(
    command: str,
    cwd: os.PathLike[str] | str,
    scratch: Sequence[os.PathLike[str] | str] = (),
    excuse: Excuse | None = None,
) -> str | None:
    """None when the command is known only to read, or to write under `scratch`; otherwise a short reason.

    The first scratch folder is the one that $NETA_SCRATCH names. `excuse` is asked about each command that fails.
    """
    if len(command) > SIZE_LIMIT:
        return f"the command is longer than {SIZE_LIMIT:,} characters"
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f]", command) or re.search(r"[\ud800-\udfff]", command):
        return "the command holds a control character or broken text"
    try:
        Walker(Scope.initial(os.fspath(cwd), [os.fspath(folder) for folder in scratch]), excuse=excuse).script(command)
    except Objection as reason:
        return str(reason)
    except RecursionError:
        return "the command is nested too deeply to check"
    return None
