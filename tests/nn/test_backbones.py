import pytest
import timm
import torch
import torchvision
from helpers import labelled, learner, taught
from safetensors.torch import save_file
from torch import nn

import twf
from twf.errors import SettingsError
from twf.nn.backbones import create_backbone, load_weights
from twf.nn.convolution import Conv2d
from twf.nn.net import Net
from twf.settings import Settings

FAMILIES = ["test_resnet", "test_convnext", "test_efficientnet", "mobilenetv3_small_050", "test_vit", "test_vit3"]
HOOKED = ["test_byobnet", "test_mambaout"]


class Own(nn.Sequential):
    taps = ("0", "2")
    relu_taps = True

    def __init__(self):
        layers = [nn.Conv2d(3, 8, 3, 2), nn.ReLU(True), nn.Conv2d(8, 16, 3, 2), nn.ReLU(True)]
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1))


@pytest.mark.parametrize("trained_stages", [0, 2])
@pytest.mark.parametrize("name", FAMILIES + HOOKED)
def test_stages_and_their_fast_copies_compute_what_timm_does(name, trained_stages):
    torch.manual_seed(0)
    model, pixels = create_backbone(name, 64, False), torch.randint(256, (3, 64, 64, 3), dtype=torch.uint8)
    with torch.no_grad():
        model(torch.randn(4, 3, 64, 64) + 1)  # moves the norms' statistics
        mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
        wanted = model.eval()(((pixels / 255 - mean) / std).permute(0, 3, 1, 2))
        net = Net(model, Settings(backbone=name, image_size=64, trained_stages=trained_stages), sibling=True)
        for each in (net, net.accelerated(torch.float32)):
            torch.testing.assert_close(each.features(pixels), wanted, atol=1e-4, rtol=1e-3)
    assert len(net.tap_shapes) == 2 or not trained_stages or name in HOOKED


@pytest.mark.parametrize(
    ("name", "size", "shapes"),
    [
        ("cifar-resnet18", 32, [(64, 32), (64, 32), (128, 16), (256, 8), (512, 4)]),
        ("resnet50", 224, [(64, 112), (256, 56), (512, 28), (1024, 14), (2048, 7)]),
    ],
)
def test_resnet_taps_are_the_papers_and_come_before_the_relu(name, size, shapes):
    net = Net(create_backbone(name, size, False), Settings(backbone=name, image_size=size), sibling=True)
    for weight in net.parameters():
        if weight.ndim == 1:
            nn.init.normal_(weight)  # timm starts each block's last norm at zero
    tapped = net.tapped(torch.randint(256, (1, size, size, 3), dtype=torch.uint8))
    assert [(tap.shape[1], tap.shape[2]) for tap in tapped.student] == shapes
    assert all(tap.min() < 0 for tap in tapped.student + tapped.sibling)
    recipe = twf.Learner("twf", name).recipe()
    columns = recipe.method(recipe.settings, recipe.config, net).columns(net)
    assert sum(column.nbytes for key, column in columns.items() if key.startswith("gate")) < 50_000


@pytest.mark.parametrize("name", FAMILIES[1:] + HOOKED)
def test_any_backbone_learns_and_reloads(name, tmp_path):
    student = taught("ab", "cd", backbone=name, epochs=1)
    student.save(tmp_path)
    assert twf.load(tmp_path).evaluate(labelled("abcd", 5, seed=1)).accuracy >= 0.9


def test_own_module_must_be_given_again(tmp_path):
    student = taught("ab", "c", backbone=Own())
    student.save(tmp_path)
    with pytest.raises(SettingsError, match="if you trust it"):
        twf.load(tmp_path)
    images = labelled("abc", 2)[0]
    assert twf.load(tmp_path, backbone=Own, device="cpu").predict(images) == student.predict(images)


@pytest.mark.parametrize("options", [{"stride": 2, "padding": 1}, {"dilation": 2, "padding": (2, 1)}])
def test_small_map_gradient_matches_torchs(options):
    torch.manual_seed(0)
    ours, theirs = Conv2d(8, 32, 3, **options), nn.Conv2d(8, 32, 3, **options)
    theirs.load_state_dict(ours.state_dict())
    x, gradients = torch.randn(2, 8, 5, 6, requires_grad=True), []
    for conv in (ours, theirs):
        with torch.autocast("cpu", torch.bfloat16, enabled=conv is ours):
            out = conv(x)
        assert ("ProductGradient" in out.grad_fn.name()) == (conv is ours)
        gradients.append(torch.autograd.grad(out.float().sin().sum(), [x, *conv.parameters()]))
    torch.testing.assert_close(*gradients, atol=0.15, rtol=0.03)


def test_a_strided_pointwise_convolution_over_colours_trains():
    ours, theirs = Conv2d(3, 48, 1, 2).to(memory_format=torch.channels_last), nn.Conv2d(3, 48, 1, 2).double()
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(8, 63, 64, 3).permute(0, 3, 1, 2)
    for conv in (ours, theirs):
        conv(x.to(conv.weight.dtype)).square().mean().backward()
    torch.testing.assert_close(ours.weight.grad, theirs.weight.grad.float())


def test_weights_from_torchvision_and_timm_checkpoints(tmp_path):
    state, model = torchvision.models.resnet18().state_dict(), create_backbone("resnet18", 32, False)
    torch.save({"state_dict": {f"module.{key}": value for key, value in state.items()}}, tmp_path / "a.pth")
    load_weights(model, tmp_path / "a.pth")
    assert torch.equal(model.layer4[1].conv2.weight, state["layer4.1.conv2.weight"])
    state, model = timm.create_model("test_vit").state_dict(), create_backbone("test_vit", 32, False)
    save_file(state, tmp_path / "b.safetensors")
    load_weights(model, tmp_path / "b.safetensors")  # trained at another size
    assert torch.equal(model.cls_token, state["cls_token"])
    with pytest.raises(SettingsError, match=r"do not fit.*missing"):
        load_weights(model, tmp_path / "a.pth")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_web_page_or_a_program_is_refused_as_weights(tmp_path):
    (tmp_path / "page.pth").write_text("<html>Too many downloads</html>")
    torch.save({"conv1.weight": Trap(tmp_path / "ran")}, tmp_path / "program.pth")
    for name in ("page.pth", "program.pth"):
        with pytest.raises(SettingsError, match=name):
            learner(weights=tmp_path / name, pretrained=None).learn(labelled("ab"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("geometry", [{"padding": 1}, {"stride": 2}, {"padding": 2, "dilation": 2}], ids=str)
def test_float32_gradients_over_small_maps_are_torchs_own_also_image_by_image(geometry):
    torch.manual_seed(0)
    plain, ours, x = nn.Conv2d(16, 32, 3, **geometry), Conv2d(16, 32, 3, **geometry), torch.randn(4, 16, 5, 4)
    ours.load_state_dict(plain.state_dict())
    assert "ProductGradient" in ours(x).grad_fn.name()

    def gradients(conv):
        def loss(weights, images):
            return torch.func.functional_call(conv, weights, images).square().sum()

        weights, gradient = dict(conv.named_parameters()), torch.func.grad(loss, (0, 1))
        return gradient(weights, x), torch.vmap(gradient, (None, 0))(weights, x[:, None])

    torch.testing.assert_close(gradients(ours), gradients(plain), rtol=1e-4, atol=1e-4)
