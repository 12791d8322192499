"""`neta web`."""

import json
import time
from collections.abc import Callable
from typing import Any

import click

from neta.base.text import count
from neta.cli.options import json_option
from neta.cli.tables import print_table
from neta.quick.commands import show


def address_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--public-url", metavar="URL", help="The address of a tunnel or a proxy in front, for links."),
        click.option("--host", metavar="ADDRESS", help="To listen on; loopback by default."),
        click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="To listen on; 0 for any."),
    ):
        command = option(command)
    return command


@click.command()
@address_options
@click.option("--paired", is_flag=True, help="Only list the paired browsers.")
@click.option("--revoke", metavar="ID|all", help="Only unpair a browser.")
@click.option("--notice", default="", hidden=True)
@json_option
def web(
    port: int | None,
    host: str | None,
    public_url: str | None,
    paired: bool,
    revoke: str | None,
    notice: str,
    as_json: bool,
) -> None:
    """Serve every session of this machine to a browser, and print a link that pairs one."""
    from neta.web import pairing

    if revoke is not None:
        pairing.refuse_agents()
        revoked = pairing.revoke(revoke.strip().lower())
        show({"text": f"Revoked {count(revoked, 'browser')}.", "data": {"revoked": revoked}}, as_json)
    elif paired:
        _list_browsers(as_json)
    else:
        from neta.web.serving import PageOrders, serve_page

        serve_page(PageOrders(host, port, public_url, as_json, notice))


def _list_browsers(as_json: bool) -> None:
    from neta.web.pairing import Pairings

    def day(timestamp: float) -> str:
        return time.strftime("%b %d %H:%M", time.localtime(timestamp))

    browsers = Pairings.read().current
    if as_json:
        rows = [{"id": b.id, "name": b.name, "pairedAt": b.paired_at, "seenAt": b.seen_at} for b in browsers]
        print(json.dumps({"browsers": rows}, indent=2))
    elif browsers:
        cells = ([b.id, b.name, day(b.paired_at), day(b.seen_at)] for b in browsers)
        print_table(("ID", "BROWSER", "PAIRED", "LAST SEEN"), cells, shrink=("BROWSER",))
    else:
        print("No browser is paired. `neta web` prints a link that pairs one.")


COMMANDS = [web]
