import io

import numpy as np
import pytest
from helpers import pictures
from PIL import Image
from scenes import scene

from twf.data.likeness import are_copies, signatures


def view(image, size=96):
    return np.asarray(image.resize((size, size)))


def jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


@pytest.mark.parametrize("seed", range(3))
def test_resized_and_recompressed_copies_are_found(seed):
    photo = scene(seed)
    for copy in (photo, jpeg(photo, 40), photo.resize((48, 48)), jpeg(photo.resize((100, 100)), 75)):
        assert are_copies(view(photo), view(copy)) and are_copies(view(copy), view(photo))
    assert are_copies(view(photo, 64), view(photo, 96))


def test_other_photos_of_the_same_thing_are_not():
    photo = scene(0)
    scratched, pixels = photo.copy(), view(photo)
    scratched.paste((0, 0, 0), (100, 100, 108, 108))
    tinted = (pixels + np.array([0, -4, 20])).clip(0, 255).astype(np.uint8)
    for other in (view(scene(1)), view(photo.crop((4, 0, 240, 240))), view(scratched), tinted):
        assert not are_copies(pixels, other)
    assert not are_copies(*pictures("a", 2))


def test_nearly_blank_images_are_told_apart_by_what_little_they_show():
    blank = np.full((64, 64, 3), 255, np.uint8)
    here, there = blank.copy(), blank.copy()
    here[10:14, 10:14], there[40:44, 40:44] = 245, 245
    assert are_copies(blank, blank) and are_copies(here, here)
    assert not any(are_copies(*pair) for pair in ((here, there), (here, blank), (blank, blank - 6)))


def test_a_copys_signature_is_nearest_its_originals():
    originals = signatures(np.stack([view(scene(seed)) for seed in range(8)]))
    copies = signatures(np.stack([view(jpeg(scene(seed), 40), 48) for seed in range(8)]))
    assert np.linalg.norm(copies[:, None] - originals, axis=2).argmin(1).tolist() == list(range(8))
    assert originals.dtype == np.float32 and signatures(np.empty((0, 8, 8, 3), np.uint8)).shape == (0, 192)
