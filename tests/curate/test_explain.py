import numpy as np
import pytest
from helpers import VIT, labelled, learner, pictures, taught, write_classes
from PIL import Image

import twf


def test_an_explanation_names_the_photo_behind_an_answer(tmp_path, command):
    student = learner()
    student.learn(data := write_classes(tmp_path / "data", "ab"))
    student.save(tmp_path / "model")
    photo, out = data / "b/015.png", tmp_path / "why.png"
    found = command("explain", tmp_path / "model", photo, "--out", out, "--neighbours", 3, "--json").json
    assert found["label"] == "b" and found["probability"] == pytest.approx(student.predict(photo)[0].probability)
    assert [each["label"] for each in found["neighbours"]] == ["b"] * 3
    assert found["neighbours"][0]["path"] == str(photo) and np.max(found["heatmap"]) == 1
    assert Image.open(out).width > 900
    assert "would replace" in command("explain", tmp_path / "model", photo, "--out", photo, code=1).err
    assert "one image, not 24" in command("explain", tmp_path / "model", data, code=1).err


def test_the_heatmap_lies_on_what_tells_the_classes_apart():
    def scenes(name, count, seed):
        images = np.random.default_rng(seed).integers(110, 146, (count, 128, 128, 3), np.uint8)
        images[:, 88:120, 8:40] = pictures(name, count, seed)
        return images

    student = learner(image_size=128, trained_stages=0)
    student.learn(np.concatenate([scenes("a", 12, 0), scenes("b", 12, 1)]), ["a"] * 12 + ["b"] * 12)
    heat = np.mean([twf.explain(student, image).heatmap for name in "ab" for image in scenes(name, 2, 2)], 0)
    assert heat[14:, :14].mean() > 2 * heat[:14, 14:].mean()


@pytest.mark.parametrize("options", [VIT, {"method": "er"}, {"method": "icarl"}, {"method": "frozen"}])
def test_features_give_the_answers_that_images_do(options):
    student, images = taught("ab", **options), labelled("ab", 2, seed=1)[0]
    rows, wanted = student.embed(images), student.predict(images, top=2)
    assert rows.dtype == np.float32 and len(rows) == 4
    for got, want in zip(student.answers("wxyz", rows, top=2), wanted, strict=True):
        assert got.top == pytest.approx(want.top, abs=1e-4)
    found = twf.explain(student, images[0])
    assert found.label == wanted[0].label and found.heatmap.max() == 1
    assert found.neighbours[0].label == "a"


def test_a_learner_embeds_before_it_has_learned_and_names_what_it_cannot_read():
    student, images = learner("frozen"), labelled("ab")
    early = student.embed(images[0])
    student.learn(images)
    assert np.allclose(early, student.embed(images[0]), atol=1e-5) and student.embed([]).shape == (0, early.shape[1])
    with pytest.raises(twf.TwfError, match=r"1 image\(s\) cannot be read:"):
        student.embed([b"no image"])
