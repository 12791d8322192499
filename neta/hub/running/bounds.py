"""Whether this session's writers are confined, and how one then signs its commits."""

from pathlib import Path

from neta.backends import programs
from neta.base.home import own_command
from neta.hub.session import Session
from neta.repo.git import find_git
from neta.repo.signing import signing_program, signing_with


def wants_confinement(session: Session) -> bool:
    asked = session.settings.writers.confine
    return session.store.about().confines_writers if asked is None else asked


def signing_by_host(directory: Path, env: dict[str, str], folder: Path) -> dict[str, str]:
    """The variables that let a writer sign with a key that it cannot read."""
    if not (chosen := (git := find_git(directory)) and signing_program(git)):
        return {}
    kind, program = chosen
    script = programs.write_script(
        folder / "sign", programs.exec_line(own_command(program, module="neta.quick.signer"))
    )
    return signing_with(kind, script, env)
