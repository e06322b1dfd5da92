"""One way from any image to the square uint8 pixels that training and prediction both see."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

MAX_PIXELS = 256_000_000
RESIZE_RULE = "rotate upright by EXIF, convert to RGB, crop the central square, resize bicubic with antialiasing"
NOT_PHOTOS = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}  # Pillow only identifies these, or runs another program

pillow_heif.register_heif_opener()
Image.init()
FORMATS = [name for name in Image.ID if name not in NOT_PHOTOS]
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in (*FORMATS, "MPO")}
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)  # Pillow's own limit is below phone cameras'


def decode(raw: Any, size: int) -> np.ndarray:
    """`raw` is a path, a file's bytes, a PIL image, an array or a tensor. Raises ValueError with the reason."""
    try:
        if isinstance(raw, zipfile.Path):
            raw = raw.read_bytes()
        if isinstance(raw, str | Path | bytes):
            with Image.open(io.BytesIO(raw) if isinstance(raw, bytes) else raw, formats=FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise ValueError(f"more than the limit of {MAX_PIXELS:,} pixels")
                image.draft("RGB", (size, size))  # JPEGs decode at a fraction of their size
                return _square(image, size)
        return _square(raw if isinstance(raw, Image.Image) else _from_array(raw), size)
    except UnidentifiedImageError:
        raise ValueError("not an image") from None
    except MemoryError:
        raise
    except Exception as error:  # decoders raise all kinds
        raise ValueError(getattr(error, "strerror", None) or str(error) or type(error).__name__) from error


def _square(image: Image.Image, size: int) -> np.ndarray:
    if image.getexif().get(0x0112, 1) != 1:
        image = ImageOps.exif_transpose(image)
    return np.asarray(ImageOps.fit(_rgb(image), (size, size), Image.Resampling.BICUBIC))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's conversion clips these to white
        values = np.asarray(image)
        image = Image.fromarray(_to_bytes(values.astype(np.uint16) if ";16" in image.mode else _in_range(values)))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        all_light = ImageStat.Stat(image.convert("L"), alpha).extrema[0][0] > 224
        ground = Image.new("RGB", image.size, "black" if all_light else "white")
        ground.paste(image, mask=alpha)
        return ground
    return image if image.mode == "RGB" else image.convert("RGB")


def _in_range(values: np.ndarray) -> np.ndarray:
    """32-bit files state no range. Take the smallest usual one that holds the values, or else their own."""
    values = np.nan_to_num(values)
    low, high = float(values.min()), float(values.max())
    top = next((top for top in (1, 255, 65535) if low >= 0 and high <= top), None)
    return values / top if top else (values - low) / ((high - low) or 1)


def _to_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.uint16:
        values = values / 65535
    low, high = values.min(), values.max()
    whole = values.dtype.kind in "iu" or (high > 2 and high <= 255 and (high > 16 or not (values % 1).any()))
    if not (low >= -0.01 and high <= (255 if whole else 1.01)):
        raise ValueError(f"values span {low:.3g} to {high:.3g}; give 0 to 1 or 0 to 255, without normalising")
    return np.rint(values if whole else values * 255.0).clip(0, 255).astype(np.uint8)


def _from_array(raw: Any) -> Image.Image:
    is_tensor = hasattr(raw, "detach")
    if is_tensor:
        raw = raw.detach().cpu()
        raw = raw.float() if raw.is_floating_point() else raw
    values = np.asarray(raw)
    if values.ndim == 3:
        first, last = values.shape[0] in (1, 3, 4), values.shape[2] in (1, 3, 4)
        if first and (is_tensor or not last):
            values = values.transpose(1, 2, 0)
        if values.shape[2] == 1:
            values = values[:, :, 0]
    if values.ndim not in (2, 3) or values.shape[2:] not in ((), (3,), (4,)) or values.dtype.kind not in "buif":
        raise ValueError(f"not an image: {type(raw).__name__} of shape {values.shape}")
    return Image.fromarray(_to_bytes(values))
