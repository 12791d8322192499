"""The templates, and what they may call."""

import os
import re
import zlib
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse

from neta.base.text import clip, count, one_line, plain
from neta.hub import render
from neta.hub.operations.steer import FROM_USER
from neta.repo.names import shown
from neta.repo.objects import id_of
from neta.store.page import page_path
from neta.web.markup import highlighted, markdown


def _harmless(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _moment(timestamp: float) -> Markup:
    """The browser puts it in its own zone."""
    when = datetime.fromtimestamp(timestamp, UTC)
    return Markup(f'<time datetime="{when:%Y-%m-%dT%H:%M:%SZ}">{when:%b %d %H:%M} UTC</time>')


def _with_code(text: str) -> Markup:
    """neta's own messages put commands between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(plain(text))))


def _from_home(directory: str) -> str:
    home = Path.home()
    return f"~/{Path(directory).relative_to(home)}" if home in Path(directory).parents else directory


def _static_address() -> str:
    """It changes with the files, so a browser may keep them for good."""
    contents = b"".join(file.read_bytes() for file in sorted(Path(__file__).with_name("static").glob("*.*")))
    return f"/static/{zlib.crc32(contents):x}"


STATIC = _static_address()
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("neta.web"),
    autoescape=True,
    finalize=_harmless,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {"path_of": page_path, "count": count, "known_cost": render.known_cost, "static": STATIC}
TEMPLATES.filters |= {
    "basename": os.path.basename,
    "blob": id_of,
    "clip": clip,
    "cost": render.cost,
    "dollars": render.dollars,
    "duration": render.duration,
    "file_name": shown,
    "from_home": _from_home,
    "highlighted": highlighted,
    "markdown": markdown,
    "model": render.model,
    "moment": _moment,
    "one_line": one_line,
    "own_words": lambda prompt: prompt.removeprefix(FROM_USER),
    "with_code": _with_code,
}


def screen(request: Request, template: str, /, status: int = 200, **values: object) -> HTMLResponse:
    browser = getattr(request.state, "browser", None)
    notice = getattr(request.scope.get("app"), "state", None) and request.app.state.notice
    return HTMLResponse(TEMPLATES.get_template(template).render(browser=browser, notice=notice, **values), status)
