"""Brings an image within what every provider takes."""

import base64
import io
import logging
import warnings

from neta.neo.base.messages import Image

SIDE = 2000  # the strictest limit, which holds once a request has many images
BYTES = 3_750_000  # 5 MB once encoded
SMALL_SIDE, SMALL_BYTES = 1024, 500_000  # for a server that is stricter still
PIXELS = 120_000_000  # more would take too much memory to decode
_TAKEN = ("image/png", "image/jpeg", "image/gif", "image/webp")
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "ICO")  # none that needs an outside program
logging.getLogger("PIL").addHandler(logging.NullHandler())  # or its complaints are drawn over the screen


def fitted(image: Image, small: bool = False) -> tuple[Image | None, str]:
    """The image to send, which is the same object if it will do, and what the model should know of the change.

    `small` is for after a refusal. Before one, an image that we cannot decode is left for the provider to judge.
    """
    import PIL.Image
    import PIL.ImageOps

    side, most, taken = (SMALL_SIDE, SMALL_BYTES, _TAKEN[:2]) if small else (SIDE, BYTES, _TAKEN)
    try:
        with warnings.catch_warnings(action="ignore"):
            data = base64.b64decode(image.data)
            opened = PIL.Image.open(io.BytesIO(data), formats=_FORMATS)
            (width, height), media_type = opened.size, opened.get_format_mimetype() or ""
            if width * height > PIXELS:
                raise PIL.Image.DecompressionBombError
            if small:
                opened.load()
            still = not getattr(opened, "is_animated", False)
            if media_type in taken and still and max(width, height) <= side and len(data) <= most:
                return image if media_type == image.media_type else Image(media_type, image.data), ""
            picture = PIL.ImageOps.exif_transpose(opened)
            width, height = picture.size
            if picture.mode.startswith("I"):  # 16 bits a sample, which a plain conversion would clip to white
                picture = picture.convert("I").point(lambda sample: sample / 256)
            picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
            picture.thumbnail((side, side))
    except PIL.Image.DecompressionBombError:
        return None, f"[An image was left out here: it has over {PIXELS:,} pixels.]"
    except Exception:  # damaged data raises whatever the decoder happens to meet
        if not small and image.media_type in taken and len(image.data) <= most * 4 // 3:
            return image, ""
        return None, "[An image was left out here: it is damaged, or of a type that models do not take.]"

    kind, saved = "PNG", io.BytesIO()
    if media_type != "image/jpeg":
        picture.save(saved, kind)
    while not 0 < saved.tell() <= most:
        if kind == "JPEG":
            picture.thumbnail((max(picture.size) * 3 // 4,) * 2)
        kind, saved, paper = "JPEG", io.BytesIO(), PIL.Image.new("RGBA", picture.size, "white")
        PIL.Image.alpha_composite(paper, picture.convert("RGBA")).convert("RGB").save(saved, kind, quality=85)
    note = f"[An image was scaled from {width}×{height} to {picture.width}×{picture.height}.]"
    scaled = Image(f"image/{kind.lower()}", base64.b64encode(saved.getvalue()).decode())
    return scaled, note if picture.size != (width, height) else ""
