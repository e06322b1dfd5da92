import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import VIT, labelled, pictures, python, taught, write_classes
from PIL import Image, ImageCms

import twf
from twf.inference import graphs
from twf.inference.export import refitted


@pytest.mark.parametrize(
    ("backbone", "method"),
    [
        ("test_resnet", "twf-plus"),
        pytest.param("test_convnext", "twf-plus", marks=pytest.mark.slow),
        pytest.param("test_vit", "twf-plus", marks=pytest.mark.slow),
        pytest.param("test_resnet", "twf", marks=pytest.mark.slow),
        pytest.param("test_resnet", "icarl", marks=pytest.mark.slow),
    ],
)
def test_onnx_answers_as_predict_does_on_oblong_photos(backbone, method, tmp_path):
    taught(["a", "猫"], "cd", backbone=backbone, method=method).save(tmp_path / "model")
    twf.rename(tmp_path / "model", "d", "c", merge=True)
    student = twf.load(tmp_path / "model", precision="float32")
    twf.export(student, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    photos = [Image.fromarray(image).resize((90, 70)) for image in labelled("ac猫dxyz", 1, seed=1)[0]]
    for count, size in ((1, (32, 32)), (7, (32, 32)), (7, (90, 70))):
        batch = np.stack([photo.resize(size, Image.Resampling.BICUBIC) for photo in photos[:count]])
        (probabilities, novelty), wanted = session.run(None, {"images": batch}), student.predict(photos[:count])
        assert [classes[best] for best in probabilities.argmax(1)] == [each.label for each in wanted]
        assert probabilities.max(1) == pytest.approx([each.probability for each in wanted], abs=2e-3)
        assert novelty == pytest.approx([each.novelty for each in wanted], abs=2e-3)
    content = (tmp_path / "model.onnx").read_bytes()
    assert (
        b"site-packages" not in content and student.model.knowledge.memory["pixels"][0].numpy().tobytes() not in content
    )


@pytest.mark.slow
@pytest.mark.parametrize(("int8", "message"), [(False, "differ"), (True, "in 8 bits this model changes")])
def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch, int8, message):
    build, other = graphs.build_graph, taught("xy").module()
    monkeypatch.setattr(graphs, "build_graph", lambda module, *rest: build(other, *rest))
    with pytest.raises(twf.TwfError, match=message):
        twf.export(taught("ab"), tmp_path / "model.onnx", int8=int8)
    assert not list(tmp_path.iterdir())


def swapped_profile():
    """sRGB with red and blue exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return re.sub(b"[rb]XYZ", lambda tag: b"bXYZ" if tag[0] == b"rXYZ" else b"rXYZ", profile)


def awkward_photos(folder):
    photo, turned = Image.fromarray(pictures("a", 1, seed=1)[0]), Image.Exif()
    turned[0x0112] = 6
    photo.resize((600, 390)).save(folder / "turned.jpg", exif=turned)
    photo.resize((45, 70)).save(folder / "profiled.png", icc_profile=swapped_profile())
    photo.resize((3, 2)).save(folder / "tiny.png", icc_profile=b"broken")
    photo.resize((50, 40)).quantize(4).save(folder / "palette.gif", transparency=0)
    photo.resize((50, 40)).convert("CMYK").save(folder / "print.jpg")
    alpha = Image.linear_gradient("L").resize((32, 32))
    Image.merge("RGBA", [*photo.split(), alpha]).resize((60, 41)).save(folder / "clear.png")
    Image.merge("LA", [Image.new("L", (32, 32), 255), alpha]).save(folder / "white.png")
    return sorted(folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"framing": "centre", "decoding": "quick"}])
def test_the_manuals_recipe_answers_as_predict_does_without_torch(settings, tmp_path):
    photos, student = awkward_photos(tmp_path), taught("abc", precision="float32", **settings)
    twf.export(student, tmp_path / "model.onnx")
    page = (Path(__file__).parents[2] / "docs/export.md").read_text(encoding="utf-8")
    recipe = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0] + "assert 'torch' not in sys.modules"
    lines = python("-c", recipe, tmp_path / "model.onnx", *photos).stdout.splitlines()
    for got, wanted in zip(map(json.loads, lines), student.predict(photos, unknown=True), strict=True):
        assert got == pytest.approx({key: getattr(wanted, key) for key in got}, abs=0.01), wanted.path


@pytest.mark.slow
@pytest.mark.parametrize(("options", "integers"), [(VIT, True), ({"precision": "float32"}, False)])
def test_int8_is_small_and_close_and_ignores_the_rest_of_a_batch(command, tmp_path, options, integers):
    student, file = taught("abc", **options), tmp_path / "int8.onnx"
    student.learn(pinned := pictures("z", 1), ["b"])
    student.save(tmp_path / "model")
    report = command("export", tmp_path / "model", file, "--int8", "--json").json
    assert (report["agreement"], report["images"], report["bytes"]) == (1, 37, file.stat().st_size)
    assert report["bytes"] < 0.5 * sum(each.nbytes for each in student.module().state_dict().values())
    assert (b"DynamicQuantizeLinear" in file.read_bytes()) == integers

    session = onnxruntime.InferenceSession(file)
    threshold = float(session.get_modelmeta().custom_metadata_map["max_novelty"])
    assert threshold == report["max_novelty"] != student.max_novelty
    batch = labelled("abcxy", 2, seed=1)[0].repeat(2, 2)
    (probabilities, novelty), wanted = session.run(None, {"images": batch}), student.predict(batch)
    assert [student.classes[best] for best in probabilities[:6].argmax(1)] == list("aabbcc")
    assert novelty == pytest.approx([each.novelty for each in wanted], abs=0.05)
    assert session.run(None, {"images": batch[:1]})[1] == novelty[0]
    assert session.run(None, {"images": pinned})[0].argmax() == 1


def test_int8_needs_images(command, model, tmp_path):
    with pytest.raises(twf.TwfError, match=r"`predict_only=True`; give `sample`"):
        twf.export(twf.load(model, predict_only=True), tmp_path / "a.onnx", int8=True)
    taught("ab", memory=0).save(tmp_path / "bare")
    refusal = command("export", tmp_path / "bare", tmp_path / "a.onnx", "--int8", code=1).err
    assert "--int8 needs images" in refusal and "give --sample" in refusal


@pytest.mark.slow
def test_a_sample_stands_in_for_stored_images_up_to_a_limit(command, model, tmp_path):
    photos = write_classes(tmp_path / "photos", "abcd", 40, seed=1)
    assert command("export", model, tmp_path / "a.onnx", "--int8", "--sample", photos, "--json").json["images"] == 128


def test_the_threshold_follows_the_images_near_it():
    before = np.array([0.05] * 9 + [0.3, 0.35, 0.5])
    after = np.where(before < 0.1, 0.5, 1 - 0.9 * (1 - before))
    assert refitted(0.4, before, after) == pytest.approx(0.46)
