import math

import pytest
import torch
from helpers import FIXTURES
from safetensors.torch import load_file
from torch.nn import functional

from twf.methods.twf.distill import Noise, Stored, diversity, tap_losses
from twf.methods.twf.fusion import Fused, fusing, should_fuse
from twf.methods.twf.gates import Factors, Gate
from twf.nn.state import restore


def golden_gate(golden):
    gate = Gate(8).double()
    state = gate.state_dict() | {f"{name}.weight": golden[name] for name in "ABRQ"}
    norms = {"norm_A": "norm_A", "norm_B": "norm_B", **{f"norms.{i}": f"norm{i + 1}" for i in range(4)}}
    state |= {
        f"{ours}.{part}.weight": golden[f"{name}.{part}"] for ours, name in norms.items() for part in ("scale", "shift")
    }
    state |= {f"convs.{i}.{part}": golden[f"conv{i + 1}.{part}"] for i in range(4) for part in ("weight", "bias")}
    restore(gate, state)
    return gate


@pytest.mark.parametrize("fused", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_one_tap_matches_the_authors_values(fused):
    golden = load_file(FIXTURES / "twf_tap.safetensors")
    gate, student, task = golden_gate(golden), golden["student"].requires_grad_(), golden["task"].long()
    factors = gate(golden["sibling"], functional.one_hot(task, 3).double())
    with fusing(fused):
        losses = tap_losses(student, golden["sibling"], factors, golden["noise"], rectified=True)
    spread = diversity(losses.openness, task == 2, unit_length=False)
    (losses.distance + spread).backward()
    got = {
        "logits": factors.logits(),
        "gates": (factors.logits() + golden["noise"] > 0).double(),
        "distance": losses.distance,
        "diversity": spread,
        "grad.student": student.grad,
        "grad.A": gate.A.weight.grad,
        "grad.conv1.weight": gate.convs[0].weight.grad,
    }
    for name, value in got.items():
        assert (value - golden[f"want.{name}"]).abs().max() < 1e-9, name
    assert (losses.openness - golden["want.gates"].mean((2, 3))).abs().max() < 1e-9


def plain_losses(s, h, factors, noise, rectified, stored):
    """The specification, left to autograd."""
    z, per_row = factors.logits(), (slice(None), None, None, None)
    p = torch.sigmoid((z + noise) * 1.5)
    target = (stored.factors.logits() >= 0) * stored.inside[:, None]
    gate = torch.where(stored.imposed[per_row] > 0, target, (p > 0.5) + p - p.detach())
    if rectified:
        h = torch.maximum(h, ((h * (h < 0)).sum((0, 2, 3)) / ((h < 0).double().sum((0, 2, 3)) + 1e-6))[:, None, None])
    u, w = (x / (x.norm(dim=(2, 3), keepdim=True) + 1e-6) for x in (s, h))
    counts = ~((u <= w) & (w <= 0)) if rectified else 1
    rows = stored.replayed > 0
    replay = functional.binary_cross_entropy_with_logits(z[rows], target[rows])
    return (gate * counts * (u - w) ** 2).sum() / z[:, 0].numel(), gate.mean((2, 3)), replay


@pytest.mark.parametrize("rectified", [True, False])
def test_handwritten_gradient_matches_autograd_with_stored_gates_on_an_oblong_map(rectified):
    torch.manual_seed(0)

    def draw(*shape):
        return torch.randn(*shape, dtype=torch.float64)

    s, h, noise = (draw(4, 5, 3, 7) for _ in range(3))
    h[:, 0] = h[:, 0].abs()  # a channel with no negative value
    factors, old = (Factors(draw(4, 5), draw(4, 5), draw(4, 3, 7)) for _ in range(2))
    stored = Stored(old, (draw(4, 3, 7) > -1).double(), *torch.tensor([[0.0, 0, 0, 1], [0, 1, 1, 0]]).double())
    inputs, weights = [part.requires_grad_() for part in (s, *factors)], draw(4, 5)
    outcomes = []
    for function in (tap_losses, plain_losses):
        distance, openness, replay = function(s, h, factors, noise, rectified, stored)
        outcomes.append(
            [
                distance,
                openness,
                replay,
                *torch.autograd.grad(distance + (openness * weights).sum() + 3 * replay, inputs),
            ]
        )
    torch.testing.assert_close(*outcomes, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("value", [0, 1e-6, 1e-4, 1e-2])
def test_a_plane_near_zero_gives_no_huge_gradient(value):
    student, ones = torch.full((2, 1, 1, 1), float(value), requires_grad=True), torch.ones(2, 1, 1, 1)
    wide_open = Factors(ones[..., 0, 0], ones[..., 0, 0], ones[:, 0])
    tap_losses(student, ones, wide_open, ones, rectified=True).distance.backward()
    assert student.grad.abs().max() < 1


def test_unit_length_diversity():
    openness, current = torch.tensor([[0.2, 0], [0, 0.7], [1, 1]]), torch.tensor([True, True, False])
    assert diversity(openness, current, True).item() == pytest.approx(math.log((math.exp(0.5) + 1) / 2) - 0.5, abs=1e-6)


def test_pooled_noise_is_logistic_and_not_shared_between_taps_or_steps():
    torch.manual_seed(0)
    maps = [torch.empty(8, 16, 32, 32)] * 2
    noise = Noise(2 * 16 * 32 * 32, 8, torch.device("cpu"), torch.float32)
    draws = torch.stack([part.flatten() for _ in range(2) for part in noise.like(maps)])
    for level in (0.05, 0.3, 0.5, 0.9):
        assert (draws < math.log(level / (1 - level))).float().mean().item() == pytest.approx(level, abs=0.005)
    assert (draws.corrcoef() - torch.eye(4)).abs().max() < 0.015


@pytest.mark.parametrize(
    ("setting", "activations", "device", "wanted"),
    [
        ("auto", 10**12, "cpu", True),
        ("auto", 10**6, "cpu", False),
        ("auto", 10**12, "cuda", False),
        ("always", 1, "cuda", True),
        ("never", 10**12, "cpu", False),
    ],
)
def test_only_a_long_update_on_a_cpu_compiles_unasked(setting, activations, device, wanted):
    assert should_fuse(setting, activations, torch.device(device)) == wanted


@pytest.mark.slow
def test_fusing_falls_back_without_a_compiler():
    function = Fused(lambda x: x.sin() * 3.14159 + 2)
    with fusing(True), torch._inductor.config.patch({"cpp.cxx": ("no-such-compiler",), "fx_graph_cache": False}):
        assert torch.equal(function.pick()(torch.zeros(3)), torch.full((3,), 2.0))
        assert function.pick() is function.eager
