"""Signs a commit or a tag for a confined writer, so that the key stays out of its reach."""

import os

import anyio
from anyio.to_thread import run_sync
from pydantic import Base64Bytes, Field

from neta.base.errors import Refused
from neta.hub.operations.channel import own_run
from neta.hub.operations.kinds import Arguments, Call, Operation, Reply
from neta.places.site import ThisMachine
from neta.quick.signer import HOMES, needs_keyring
from neta.repo.git import require_git
from neta.repo.signing import signing_program

SIGNING_SECONDS = 120  # a passphrase or a touch may be asked for


class Signing(Arguments):
    arguments: list[str] = Field(max_length=8)  # git's, for the signing program
    payload: Base64Bytes = b""
    homes: list[str]


async def sign(call: Call, given: Signing) -> Reply:
    site = own_run(call).conversation.site
    spec = site.spec if isinstance(site, ThisMachine) else None  # no key serves another machine
    if not (spec and spec.bounds and needs_keyring(given.arguments)):
        raise Refused("The host signs only the commits and tags of a confined writer.")
    chosen = await run_sync(signing_program, require_git(spec.directory))
    if not chosen or given.homes != [os.environ.get(name, "") for name in HOMES]:  # as in a test, with keys of its own
        raise Refused("These are not the user's keys, so the host does not sign with them.")
    if given.arguments[0] == "-Y" and spec.bounds.forbids(f"{given.arguments[-1]}.sig", writing=True):
        raise Refused("The signature would be written outside your bounds. Leave TMPDIR as it was.")
    argv = [chosen[1], *given.arguments]
    try:
        with anyio.fail_after(SIGNING_SECONDS):
            done = await anyio.run_process(argv, input=given.payload, cwd=spec.directory, check=False)
    except TimeoutError as error:
        raise Refused(f"Signing took over {SIGNING_SECONDS} s. The user must unlock the key first.") from error
    except OSError as error:
        raise Refused(f"The host cannot run {chosen[1]}: {error.strerror}. The user must install it.") from error
    stdout, stderr = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
    return Reply("", {"code": done.returncode, "stdout": stdout, "stderr": stderr})


SIGN = Operation(Signing, sign)
