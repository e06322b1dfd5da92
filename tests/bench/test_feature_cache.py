"""Training-free runs compute nothing twice, and give what a learner would."""

import os
import tempfile

import pytest
import torch
from helpers import TINY, VIT, Listener, Speck, labelled, pictures, write_splits
from PIL import Image

import twf
from twf.bench import feature_cache, run
from twf.data import images
from twf.nn.net import Net


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TWF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(feature_cache, "SHARD", 10)
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return write_splits(tmp_path / "data", "abcd", 6, 2)


@pytest.fixture
def bench(tmp_path, data, monkeypatch):
    """Gives the results, each time in a new directory, and counts the work."""
    outputs, decode, fork = Net.outputs, images.decode_and_measure, Net.fork

    def counting(name, function, amount=lambda *_: 1):
        def counted(*arguments):
            if name == "passed" and call.work["passed"] >= call.stop_at:
                raise KeyboardInterrupt
            call.work[name] += amount(*arguments)
            return function(*arguments)

        return counted

    def call(methods="frozen", data=data, stop_at=1e9, **options):
        call.work, call.stop_at = dict.fromkeys(("passed", "decoded", "forked"), 0), stop_at
        options = TINY | VIT | {"tasks": 2} | options
        runs = twf.benchmark(data, tempfile.mkdtemp(dir=tmp_path), methods, **options)
        return [each | {"seconds": 0, "feature_seconds": 0} for each in runs]

    monkeypatch.setattr(Net, "outputs", counting("passed", outputs, lambda _net, x, _names: len(x)))
    monkeypatch.setattr(images, "decode_and_measure", counting("decoded", decode))
    monkeypatch.setattr(Net, "fork", counting("forked", fork))
    return call


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"blocks": "sibling.previous/student.patches/image.colours"},
        {"methods": "simplecil"},
        {"methods": "fecam"},
        # With more projections than images, the Gram matrix is singular and magnifies the rounding of other batches.
        {"methods": "ranpac", "adapter": False, "projections": 12},
    ],
)
def test_cached_features_give_what_a_learner_gives(bench, monkeypatch, options):
    data = {"train": labelled("abcd", 6), "test": (pictures("x", 12), list("abcd") * 3)}  # a toss-up shows any change
    (cached,) = bench(data=data, **options)
    monkeypatch.setattr(run, "is_training_free", lambda recipe: False)
    (plain,) = bench(data=data, **options)
    assert bench.work["forked"] == 2
    assert cached == plain | {"calibration_error": pytest.approx(plain["calibration_error"], abs=0.01)}


def test_one_pass_serves_every_order_method_and_subset(bench):
    first = bench(order=[1, 2, 3])
    assert bench.work == {"passed": 32, "decoded": 32, "forked": 0}
    assert bench(order=[1, 2, 3]) == first and not any(bench.work.values())
    bench(blocks="student.patches/image.colours", trained_stages=0, tasks="2+1", shots=2)
    bench(validation=True)
    bench(["simplecil", "fecam", "ranpac"], grid={"adapter": [False], "projections": [64]})
    assert not any(bench.work.values())
    bench(per_class=2)
    assert not bench.work["passed"]


def test_a_method_that_trains_decodes_what_was_put_off(bench):
    first = bench("er")
    assert bench("er") == first and bench.work["decoded"] == 32


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"precision": "bfloat16"}, {"pixel_std": 1}, {"framing": "crop"}, {"trained_stages": 1}]
)
def test_another_network_or_view_gets_its_own_features(bench, change):
    bench()
    bench(**change)
    assert bench.work["passed"] == 32


def test_other_weights_under_one_name_get_their_own_features(bench, tmp_path):
    for _ in range(2):
        torch.save(Speck().state_dict(), tmp_path / "weights.pt")
        bench(backbone=Speck, image_size=8, pretrained=True, weights=tmp_path / "weights.pt", seeds=2)
        assert bench.work["passed"] == 32


def test_an_edited_image_is_noticed_whatever_its_date(bench, data):
    (before,) = bench()
    file = next((data / "test" / "a").iterdir())
    dates = file.stat()
    Image.fromarray(pictures("b", 1, seed=7)[0]).save(file)
    os.utime(file, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    (after,) = bench()
    assert bench.work["passed"] == 1 and after["class_il"]["faa"] < before["class_il"]["faa"]


def test_an_interrupted_pass_resumes(bench, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        bench(stop_at=20)
    resumed = bench()
    assert bench.work["passed"] == 12
    monkeypatch.setenv("TWF_CACHE", str(tmp_path / "other"))
    assert bench() == resumed


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[:-2] + b"00", lambda _: b""])
def test_damaged_files_are_made_again(bench, cache, damage):
    first = bench()
    for file in cache.glob("*/*/*"):
        file.write_bytes(damage(file.read_bytes()))
    assert bench() == first and bench.work == {"passed": 32, "decoded": 32, "forked": 0}
    assert bench() == first and not any(bench.work.values())


def test_a_cache_that_cannot_be_written_is_noted(bench, cache):
    cache.write_text("a file in the way")
    assert bench(progress=(heard := Listener()))[0]["class_il"]["faa"] == 100
    assert any("set TWF_CACHE" in note for note in heard.notes)
