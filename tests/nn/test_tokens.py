import pytest
import timm
import torch
from helpers import pictures, taught

from twf.nn.bodies import split
from twf.nn.tokens import brief_outputs, patch_moments, reads_class_token, thinned


@pytest.mark.parametrize("options", [{}, {"qk_norm": True, "reg_tokens": 2, "init_values": 0.5}])
def test_the_class_token_alone_gives_the_networks_features_and_gradients(options):
    torch.manual_seed(0)
    vit = timm.create_model("test_vit", num_classes=0, img_size=48, **options).double()
    images, (trunk, body) = torch.randn(3, 3, 48, 48).double(), split(vit, 2)
    *stages, got = brief_outputs(body, trunk(images))
    wanted, weights = vit(images), list(body.parameters())
    assert reads_class_token(body)
    torch.testing.assert_close(got, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(each.pow(3).sum(), weights) for each in (got, wanted)))
    torch.testing.assert_close(stages[-1][:, 1:], stages[-2][:, 1:])  # this ViT's last stage is one block


@pytest.mark.parametrize("pooling", ["avg", "map"])
def test_a_vit_that_pools_its_patches_takes_no_shortcut(pooling):
    vit = timm.create_model("test_vit", num_classes=0, img_size=48, global_pool=pooling).eval()
    images, (trunk, body) = torch.randn(2, 3, 48, 48), split(vit, 2)
    assert torch.equal(brief_outputs(body, trunk(images))[-1], vit(images))


def test_thinning_keeps_the_prefix_and_other_patches_for_each_image():
    torch.manual_seed(0)
    kept = thinned(torch.arange(22.0).expand(50, -1)[:, :, None], 2, 0.25)[:, :, 0]
    assert kept[:, :2].tolist() == [[0, 1]] * 50 and all(len(set(row)) == 7 for row in kept.tolist())
    assert set(kept[:, 2:].flatten().tolist()) == set(range(2, 22))


@pytest.mark.parametrize(("framing", "counts"), [("whole", True), ("centre", False)])
def test_the_edge_that_fills_no_patch_counts_in_a_whole_image(framing, counts):
    student = taught("ab", method="frozen", backbone="vit_tiny_patch16_224", image_size=40, framing=framing, count=3)
    image = pictures("a", 1, size=40)[0]
    edged = image.copy()
    edged[:, -6:] = 255
    first, second = (student.predict([each])[0].novelty for each in (image, edged))
    assert (first != second) == counts


def test_the_moments_are_those_of_the_normalised_patches():
    tokens = torch.tensor([[[9.0, 0], [1, 3], [5, 1], [7, 2], [4, 0]]])  # each is ±(1, −1) once normalised
    moments = patch_moments(tokens, prefix=1)
    torch.testing.assert_close(moments["patches"], torch.tensor([[0.5, -0.5]]))
    torch.testing.assert_close(moments["spread"], torch.full((1, 2), 0.75**0.5))
