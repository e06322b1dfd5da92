"""Ten tasks on a pretrained ViT-B/16, with the checkpoint and the pixels of each method's paper.

The methods' own defaults are their published ones for CIFAR-100.
"""

from twf.bench.scenarios.scenario import Preset, Scenario, Values
from twf.nn.backbones import IMAGENET_STATISTICS

IN21K = {"backbone": "vit_base_patch16_224.augreg_in21k"}
IN1K = {"backbone": "vit_base_patch16_224.augreg_in21k_ft_in1k"}
ORIGINAL = {"backbone": "vit_base_patch16_224.orig_in21k"}
WHOLE, CROP, BILINEAR = {"framing": "whole"}, {"framing": "crop"}, {"interpolation": "bilinear"}
PLAIN = {"image_size": 224, "interpolation": "bicubic", "pixel_mean": 0, "pixel_std": 1}

CIFAR: dict[str, Values] = {
    "simplecil": IN21K | CROP,
    "fecam": IN21K | WHOLE | BILINEAR,
    "ranpac": IN21K | WHOLE,
    "slca": {**IN21K, **CROP, "pixel_mean": (0.5071, 0.4867, 0.4408), "pixel_std": (0.2675, 0.2565, 0.2761)},
    "l2p": ORIGINAL | CROP,
    "dualprompt": ORIGINAL | CROP,
    "coda-prompt": IN1K | WHOLE | BILINEAR,
    "inflora": IN21K | WHOLE | BILINEAR,
}
PHOTOS = {method: values | CROP for method, values in CIFAR.items()}
PHOTOS["ranpac"] |= IN1K
PHOTOS["slca"] |= {f"pixel_{name}": values for name, values in IMAGENET_STATISTICS.items()}
RENDITIONS = PHOTOS | {
    "fecam": PHOTOS["fecam"] | {"diagonal_shrinkage": 10, "off_diagonal_shrinkage": 10},
    "inflora": PHOTOS["inflora"] | {"epochs": 50, "protected": 0.98},
}


def _scenario(data_set: str, view: Values, methods: dict[str, Values]) -> Scenario:
    presets = {method: Preset(PLAIN | values) for method, values in methods.items()}
    return Scenario(f"vit-{data_set}", data_set, 10, "1993", Preset(ours=IN21K | PLAIN | view), presets)


SCENARIOS = (
    _scenario("cifar100", WHOLE, CIFAR),
    _scenario("imagenet-r", CROP, RENDITIONS),
    _scenario("cub", CROP, PHOTOS),
)
