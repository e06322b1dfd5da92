"""Clients' images: within the limit of pixels, and redrawn before a browser sees them. Bad ones raise ValueError."""

import contextlib
import io

import numpy as np
from PIL import ExifTags, Image

from twf.data.decode import View, decode
from twf.data.opening import FORMATS
from twf.inbox import limits
from twf.settings import Framing

THUMBNAIL_SIDE = 320
PREVIEW_SIDE = 1280
SIDEWAYS = (5, 6, 7, 8)  # of EXIF's orientations


def _header(content: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except Image.DecompressionBombError:
        image = None
    except Exception:  # decoders raise all kinds
        decode(content, View(8))  # for its reason
        raise ValueError("not an image") from None
    if image is None or image.width * image.height > limits.PIXELS:
        raise ValueError(f"more than the limit of {limits.PIXELS:,} pixels")
    return image


def pixels_of(content: bytes, view: View) -> np.ndarray:
    _header(content).close()
    return decode(content, view)


def upright_size(content: bytes) -> tuple[int, int]:
    with _header(content) as image:
        with contextlib.suppress(Exception):  # broken metadata does not spoil the pixels
            # The base class's method, since PNG's own would decode the whole image in search of late metadata.
            if Image.Image.getexif(image).get(ExifTags.Base.Orientation) in SIDEWAYS:
                return image.height, image.width
        return image.size


def picture(content: bytes, side: int, framing: Framing = "whole") -> bytes:
    """A JPEG in the image's own shape, or of the square that `framing` cuts from it."""
    width, height = upright_size(content) if framing == "whole" else (min(upright_size(content)),) * 2
    side = min(side, max(width, height))
    square = decode(content, View(side, framing, "quick" if side <= THUMBNAIL_SIDE else "exact"))
    across, down = (max(1, round(length * side / max(width, height))) for length in (width, height))
    return jpeg(Image.fromarray(square).resize((across, down), Image.Resampling.BICUBIC))


def jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
