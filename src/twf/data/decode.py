"""One way from any image to the square uint8 pixels that training and prediction both see."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from twf.data import colour, depth
from twf.data.opening import Opened, opened
from twf.settings import Framing, Interpolation, Settings

REDUCING_GAP = 3  # whole blocks are averaged first, down to this many times the size
STRIP_PIXELS = 2**20
CROP = 224 / 256  # the share of the central square's side that `framing=crop` keeps
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class View(NamedTuple):
    """How a model sees images."""

    size: int
    framing: Framing = "centre"
    decoding: Literal["exact", "quick"] = "exact"  # quick decodes JPEG files at a reduced scale, and ignores profiles
    pixel_range: tuple[float, float] | None = None  # black and white in deep images; None lets each image choose
    interpolation: Interpolation = "bicubic"

    @classmethod
    def of(cls, settings: Settings) -> "View":
        return cls(
            settings.image_size, settings.framing, settings.decoding, settings.pixel_range, settings.interpolation
        )


def resize_rule(view: View) -> str:
    """What `decode` does, for those who prepare images for an exported model."""
    steps = ["rotate upright by EXIF"]
    if view.pixel_range:
        steps.append("map {:g}..{:g} to 0..255 in 16-bit, 32-bit and float images".format(*view.pixel_range))
    steps.append("convert to sRGB" if view.decoding == "exact" else "convert to RGB")
    square = "crop the central square" + (
        f" and keep the middle {CROP:g} of its side" if view.framing == "crop" else ""
    )
    steps.append("keep the whole image" if view.framing == "whole" else square)
    return f"{', '.join(steps)}, resize {view.interpolation} with antialiasing to {view.size}x{view.size}"


def decode(raw: Any, view: View) -> np.ndarray:
    """`raw` is a path, an open file, its bytes, a PIL image, an array or a tensor. Raises ValueError with a reason."""
    return decode_and_measure(raw, view)[0]


def decode_and_measure(raw: Any, view: View) -> tuple[np.ndarray, depth.Extent | None]:
    """The pixels, and for a deep image where its values lie."""
    try:
        with opened(raw, view.size if view.decoding == "quick" else None) as picture:
            return _square(picture, view)
    except MemoryError:
        raise ValueError("too large for the free memory; save a smaller copy") from None
    except Exception as error:  # decoders raise all kinds
        raise ValueError(getattr(error, "strerror", None) or str(error) or type(error).__name__) from error


def _square(picture: Opened, view: View) -> tuple[np.ndarray, depth.Extent | None]:
    (width, height), image, deep_rows = picture
    sides = (width, height) if view.framing == "whole" else (min(width, height),) * 2
    across, down = (max(1, side // (REDUCING_GAP * view.size)) if view.decoding == "exact" else 1 for side in sides)
    step = max(1, STRIP_PIXELS // (width * down)) * down
    spans = [(top, min(top + step, height)) for top in range(0, height, step)]
    extent, transform = None, colour.profile_transform(image) if image and view.decoding == "exact" else None
    strip: Callable[[int, int], Image.Image]
    if deep_rows:
        extent = depth.measure(deep_rows(*span) for span in spans)
        pixel_range = _range_for(extent, image, view)
        strip = lambda top, bottom: Image.fromarray(depth.to_bytes(deep_rows(top, bottom), pixel_range))  # noqa: E731
    else:
        assert image is not None
        strip = lambda top, bottom: image.crop((0, top, width, bottom))  # noqa: E731
    plain = ("RGB", "L", "CMYK") if transform else ("RGB", "L")
    if image and not deep_rows and image.mode in plain and not image.has_transparency_data:
        small = image if across == down == 1 else image.reduce((across, down))
    else:
        small = _converted(strip, spans, (across, down))
    if image and (turn := _turn(image)) is not None:
        small = small.transpose(turn)
    return np.asarray(colour.to_srgb(_framed(small, view), transform)), extent


def _framed(image: Image.Image, view: View) -> Image.Image:
    size, kernel = (view.size,) * 2, Image.Resampling[view.interpolation.upper()]
    if view.framing == "whole":
        return image.resize(size, kernel)
    return ImageOps.fit(image, size, kernel, bleed=(1 - CROP) / 2 if view.framing == "crop" else 0)


def _range_for(extent: depth.Extent, image: Image.Image | None, view: View) -> depth.PixelRange:
    # A quick view's full range speaks only of 16-bit files: under it, 32-bit files have always chosen their own.
    chooses = view.decoding == "quick" and view.pixel_range == (0, 65535) and image and image.mode in ("I", "F")
    if view.pixel_range is None or chooses:
        return depth.own_range(extent)
    depth.refuse_misfit(extent, view.pixel_range)
    return view.pixel_range


def _converted(
    strip: Callable[[int, int], Image.Image], spans: list[tuple[int, int]], factors: tuple[int, int]
) -> Image.Image:
    """Opaque and reduced, a strip at a time, so that a huge image is never copied whole."""
    row = strip(0, 1)
    ground = colour.choose_ground(strip(*span) for span in spans) if row.has_transparency_data else None
    mode = "L" if row.mode in ("1", "L") and not ground else "RGB"
    small = Image.new(mode, (-(-row.width // factors[0]), -(-spans[-1][1] // factors[1])))
    for top, bottom in spans:
        part = colour.flatten(strip(top, bottom), ground) if ground else strip(top, bottom).convert(mode)
        small.paste(part.reduce(factors), (0, top // factors[1]))
    return small


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Not `exif_transpose`, which writes all the tags back, and fails on any that is malformed."""
    try:
        return UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken metadata does not spoil the pixels
        return None
