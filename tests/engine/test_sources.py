import pytest
import torch
from helpers import VIT, labelled, taught, tensors
from own_methods import Adapted, Cached

from twf.nn import passes
from twf.nn.net import Net

STILL = VIT | {"kind": "low-rank", "shift": 0, "holdout": 0, "optimizer": "sgd", "lr": 0.1, "epochs": 3}


@pytest.fixture(scope="module")
def from_pixels():
    return tensors(taught("ab", "cd", method=Adapted, **STILL))


@pytest.mark.parametrize("room", [2**30, 60_000])
def test_the_cached_trunk_teaches_what_pixels_do(from_pixels, room, monkeypatch):
    monkeypatch.setattr(passes, "CACHE_BYTES", room)
    torch.testing.assert_close(tensors(taught("ab", "cd", method=Cached, **STILL)), from_pixels, atol=1e-4, rtol=1e-4)


# One of the 24 stored images is never drawn.
@pytest.mark.parametrize(("method", "wanted"), [(Cached, 24 + 23), (Adapted, 3 * (24 + 24))])
def test_the_trunk_runs_once_an_image(method, wanted, monkeypatch):
    student, stem, rows = taught("ab", method=method, **STILL), Net.stem, []

    def counted(net, x):
        rows.append(len(x) * (x.shape[1:] == net.image_shape))
        return stem(net, x)

    monkeypatch.setattr(Net, "stem", counted)
    student.learn(labelled("cd"))
    assert sum(rows) == wanted + 8  # the check that the outputs are finite


@pytest.mark.parametrize("augmentation", [{"shift": 0.1}, {"zoom": 1.5}, {"flip": True}], ids=str)
def test_augmented_images_come_as_pixels(augmentation, monkeypatch):
    options = STILL | augmentation | {"epochs": 1}
    torch.testing.assert_close(*(tensors(taught("ab", method=method, **options)) for method in (Cached, Adapted)))
