"""Winograd's convolution gives what torch's does, wherever it stands in."""

import copy

import pytest
import torch
from torch import nn

from twf.nn import winograd
from twf.nn.convolution import Conv2d


def pair(bias=True, **geometry):
    torch.manual_seed(0)
    ours = Conv2d(64, 72, 3, bias=bias, **{"padding": 1} | geometry)
    exact = copy.deepcopy(ours).double()
    exact.__class__ = nn.Conv2d
    return ours, exact


def assert_near(ours, exact):
    for found, wanted in zip(ours, exact, strict=True):
        assert found.shape == wanted.shape and (found - wanted).abs().max() < 2e-5 * wanted.abs().max()


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(("count", "height", "width"), [(33, 4, 4), (9, 7, 7), (5, 8, 14), (1, 23, 32)])
def test_outputs_and_gradients_are_torchs_own(count, height, width, layout, monkeypatch):
    monkeypatch.setattr(winograd, "TILES_PER_THREAD", 5)  # several parts, of unequal size
    (ours, exact), results = pair(bias=count % 3 == 0), []
    x = torch.randn(count, 64, height, width).contiguous(memory_format=layout)
    assert winograd.pays(ours, x)
    for conv in (ours.to(memory_format=layout), exact):
        given = x.to(conv.weight.dtype).requires_grad_()
        y = conv(given).sin_()  # in place, as a ReLU often is
        results.append([y, *torch.autograd.grad(y.square().sum(), [given, *conv.parameters()])])
    assert_near(*results)


@pytest.mark.parametrize("trained", [True, False])
def test_either_gradient_comes_alone(trained):
    convs, x, results = pair(), torch.randn(8, 64, 8, 8), []
    for conv in convs:
        given = x.to(conv.requires_grad_(trained).weight.dtype).requires_grad_(not trained)
        results.append(torch.autograd.grad(conv(given).square().sum(), conv.weight if trained else given))
    assert_near(*results)


def test_gradients_image_by_image_and_of_gradients():
    convs, x, results = pair(), torch.randn(2, 1, 64, 24, 24), []
    assert winograd.pays(convs[0], x[0])
    for conv in convs:

        def loss(weight, image, conv=conv):
            return torch.func.functional_call(conv, {"weight": weight}, image).square().sum()

        each = torch.vmap(torch.func.grad(loss), (None, 0))(conv.weight, x.to(conv.weight.dtype))
        results.append([each, *torch.autograd.grad(each.square().sum(), conv.weight)])
    assert_near(*results)


@pytest.mark.parametrize("geometry", [{"stride": 2}, {"padding": 0}, {"dilation": 2}], ids=str)
def test_other_geometries_are_left_to_torch(geometry):
    (ours, exact), x = pair(**geometry), torch.randn(8, 64, 8, 8)
    assert_near([ours(x)], [exact(x.double())])


def test_bfloat16_and_exports_are_left_to_torch():
    (ours, _), x = pair(), torch.randn(8, 64, 8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        assert not winograd.pays(ours, x)
    with torch.no_grad():
        graph = torch.export.export(ours, (x,), dynamic_shapes=[{0: torch.export.Dim("batch")}]).graph
    assert [str(node.target) for node in graph.nodes if node.op == "call_function"] == ["aten.conv2d.default"]
