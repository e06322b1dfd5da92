"""An explanation as one picture."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

if TYPE_CHECKING:
    from twf.curate.explaining import Explanation

TILE, CAPTION, MARGIN, COLUMNS = 224, 64, 12, 4
LETTERS = 31  # in a line of a caption
GLOW = np.array([255, 130, 0])


def draw(explanation: "Explanation") -> Image.Image:
    """The heatmap glows over a grey copy, so that the photo's own colours cannot pass for it."""
    photo = _tile(explanation.pixels)
    heat = np.asarray(_tile(explanation.heatmap)).clip(0, 1)[:, :, None]
    glow = np.asarray(photo.convert("L"))[:, :, None] * 0.6 * (1 - heat / 2) + GLOW * heat**2
    tiles = [(photo, [f"{explanation.probability:.0%} {explanation.label}", explanation.path])]
    tiles.append((Image.fromarray(glow.clip(0, 255).astype(np.uint8)), ["Where the evidence lies", ""]))
    tiles += [
        (_tile(each.pixels), [f"{each.similarity:.2f} {each.label}", each.path]) for each in explanation.neighbours
    ]
    across, down, rows = TILE + MARGIN, TILE + CAPTION, -(-len(tiles) // COLUMNS)
    sheet = Image.new("RGB", (min(COLUMNS, len(tiles)) * across + MARGIN, rows * down + MARGIN), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for index, (tile, (title, path)) in enumerate(tiles):
        left, top = MARGIN + index % COLUMNS * across, MARGIN + index // COLUMNS * down
        sheet.paste(tile, (left, top))
        lines = [*textwrap.wrap(title, LETTERS)[:2], path if len(path) <= LETTERS else f"...{path[3 - LETTERS :]}"]
        pen.multiline_text((left, top + TILE + 4), "\n".join(lines), "black", font)
    return sheet


def _tile(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels).resize((TILE, TILE), Image.Resampling.BICUBIC)
