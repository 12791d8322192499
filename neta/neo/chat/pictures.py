"""Images in a terminal: two pixels to a cell, in half blocks."""

import base64
import io
import re
import warnings

import PIL.Image
import PIL.ImageOps
from msgspec import Struct
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text
from rich_pixels import Pixels

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.messages import Image
from neta.neo.providers.images import PIXELS

DRAWN_SIDE = 1024
COLUMNS, ROWS = 80, 20


def opened(data: bytes, name: str) -> PIL.Image.Image:
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
            if picture.width * picture.height <= PIXELS:
                return PIL.ImageOps.exif_transpose(picture)
    except PIL.Image.DecompressionBombError:
        pass
    except (OSError, ValueError, SyntaxError) as error:
        raise Refused(f"{name} is a damaged image. Save it again.") from error
    raise Refused(f"{name} has over {PIXELS:,} pixels. Scale it down.")


def rasterised(svg: str, name: str) -> bytes:
    import resvg_py

    text = re.sub(r"\A\s*<\?xml[^>]*>", "", svg)  # it is decoded already, whatever this declares
    try:
        drawn = resvg_py.svg_to_bytes(svg_string=text, width=DRAWN_SIDE, height=DRAWN_SIDE, background="white", dpi=96)
    except ValueError as error:
        raise Refused(f"{name} cannot be drawn: {one_line(str(error))}. Mend the SVG, or attach a PNG.") from error
    return bytes(drawn)


class Picture(Struct):
    image: Image

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        try:
            picture = opened(base64.b64decode(self.image.data), "This").convert("RGBA")
        except (Refused, ValueError) as error:
            yield Text(f"[No preview. {error}]", "dim")
            return
        picture.thumbnail((min(options.max_width, COLUMNS), 2 * min(ROWS, max(4, console.height // 2 - 2))))
        # A cell holds two rows, and an odd one out would make the renderer stretch the picture.
        even = PIL.Image.new("RGBA", (picture.width, picture.height + picture.height % 2))
        even.paste(picture)
        yield Pixels.from_image(even)
