import numpy as np
import onnxruntime
import pytest
import torch
from helpers import Speck, edit_index, labelled, learner, taught
from PIL import Image

import twf
from twf.data.decode import View, decode
from twf.errors import SettingsError

PAPER = {"framing": "crop", "interpolation": "bilinear", "pixel_mean": 0, "pixel_std": "1/0.5/0.25"}


@pytest.mark.parametrize("kernel", ["bicubic", "bilinear"])
@pytest.mark.parametrize(("width", "left"), [(32, 16), (48, 80)])
def test_crop_is_the_central_224_of_256(kernel, width, left):
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, width, 3), np.uint8))
    wanted = photo.resize((8 * width, 256), Image.Resampling[kernel.upper()]).crop((left, 16, left + 224, 240))
    assert np.abs(decode(photo, View(224, "crop", interpolation=kernel)).astype(int) - wanted).max() <= 1


def test_the_network_and_its_export_get_the_pixels_that_were_asked_for(tmp_path):
    options = {"backbone": Speck, "image_size": 8, "precision": "float32"}
    taught("abc", method="frozen", **options, **PAPER).save(tmp_path / "model")
    student = twf.load(tmp_path / "model", backbone=Speck, device="cpu", precision="float32")
    white = student.model.net.stem(torch.full((1, 8, 8, 3), 255, dtype=torch.uint8))
    assert white[0, :, 0, 0].tolist() == [1, 2, 4]
    twf.export(student, tmp_path / "model.onnx")
    session, photos = onnxruntime.InferenceSession(tmp_path / "model.onnx"), labelled("abcx", 1, seed=1)[0]
    for batch in (photos, photos[:, ::4, ::4]):  # the second has the model's size, and is cropped all the same
        novelty = session.run(None, {"images": batch})[1]
        assert novelty == pytest.approx([each.novelty for each in student.predict(list(batch))], abs=0.01)


@pytest.mark.parametrize("setting", ["interpolation", "pixel_mean", "pixel_std"])
def test_a_model_that_is_older_than_a_setting_cannot_change_it(model, setting):
    edit_index(model, lambda index: [state["settings"].pop(setting) for state in index["states"]])
    with pytest.raises(SettingsError, match=f"fixed {setting}"):
        twf.load(model, **{setting: PAPER[setting]})


@pytest.mark.parametrize(("value", "reason"), [("1/2", "one number, or three"), (0, "greater than 0"), ("x", "number")])
def test_bad_statistics_are_refused(value, reason):
    with pytest.raises(SettingsError, match=f"pixel_std=.*{reason}"):
        learner(pixel_std=value)
