"""Telling a resized or recompressed copy of a photo from another photo of the same thing."""

import math

import numpy as np
from PIL import Image

SIGNATURE_SIDE = 8
COMPARED_SIDE = 32  # JPEG's blocks and ringing are finer than this
MOST_TINT = 12  # levels, in the mean colour of any sixteenth of the image
MOST_BRIGHTENING = 2  # levels, over all of it
MOST_EDGE_CHANGE = 0.28  # as a share of the edges' own strength
MOST_SPOT = 16  # levels, at any one place: a scratch makes another photo, however alike the rest is
MOST_SOFTENING = 0.25


def signatures(pixels: np.ndarray) -> np.ndarray:
    """uint8 n×S×S×3 to float32 n×192. Copies lie close together, so nearest neighbours make a shortlist."""
    rows = [np.asarray(Image.fromarray(image).resize((SIGNATURE_SIDE,) * 2, Image.Resampling.BOX)) for image in pixels]
    return np.array(rows, np.float32).reshape(len(pixels), 3 * SIGNATURE_SIDE**2) / 255


def are_copies(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two square views show one photo, however resized or recompressed. In doubt, no: `forget` acts on it."""
    images = [Image.fromarray(each) for each in (a, b)]
    tints = [np.asarray(image.resize((4, 4), Image.Resampling.BOX), np.float32) for image in images]
    if np.abs(tints[0] - tints[1]).max() > MOST_TINT:
        return False
    side = min(COMPARED_SIDE, len(a) // 2, len(b) // 2)
    first, second = (np.asarray(image.convert("F").resize((side, side), Image.Resampling.BILINEAR)) for image in images)
    shared, change = (first + second) / 2, first - second
    # Resizing softens the edges and leaves them in place. That part of the change is fitted, and set aside.
    curvature = _curvature(shared)
    softening = np.vdot(change, curvature) / (np.vdot(curvature, curvature) + 1e-6)
    change -= np.clip(softening, -MOST_SOFTENING, MOST_SOFTENING) * curvature
    return bool(
        abs(change.mean()) <= MOST_BRIGHTENING
        and _edges(change) <= MOST_EDGE_CHANGE * _edges(shared)
        and np.abs(change).max() <= MOST_SPOT
    )


def _curvature(grey: np.ndarray) -> np.ndarray:
    padded = np.pad(grey, 1, "edge")
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * grey


def _edges(grey: np.ndarray) -> float:
    return math.hypot(*(np.linalg.norm(np.diff(grey, axis=axis)) for axis in (0, 1)))
