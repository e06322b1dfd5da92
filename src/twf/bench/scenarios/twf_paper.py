"""The four scenarios of Boschini et al. (2022)."""

from twf.bench.scenarios.scenario import Preset, Scenario, Values


def _rate(rate: float) -> Values:
    return {"lr": rate, "head_lr": rate}


def _twf(rate: float, **weights: float) -> Values:
    return {**_rate(rate), "gate_lr": rate, "alpha": 0.3, **weights}


PROTOCOL = Preset({"optimizer": "sgd", "momentum": 0, "weight_decay": 0, "flip": True, "memory": 500, "epochs": 50})
PROTOCOL |= Preset({"stored_quality": 0})
SMALL = Preset({"backbone": "cifar-resnet18", "image_size": 32, "shift": 4 / 32})
STEADY = SMALL | Preset({"batch_size": 32, "schedule": "constant"})
STEPPED = Preset(unconfirmed={"batch_size": 64, "schedule": "steps", "milestones": (0.7, 0.9), "milestone_factor": 0.1})
TWF_A = _twf(0.03, beta=0.9, lambda_fp=5e-4, lambda_div=0.1, lambda_rep=0.1)
TWF_B = _twf(0.1, beta=1.2, lambda_fp=0.03, lambda_div=0.3, lambda_rep=1.5)
# The authors' values for runs without pretraining, where they give any. The paper's own were not at hand.
BASELINES = {
    "joint": _rate(0.03),
    "finetune": _rate(0.1),
    "oewc": _rate(0.03),
    "lwf": _rate(0.01),
    "er": _rate(0.1),
    "derpp": _rate(0.03),
    "er-ace": _rate(0.03),
    "icarl": {**_rate(0.1), "weight_decay": 1e-5},
    "co2l": _rate(0.03),
    "twf": {"gate_tasks": 10},
    "twf-plus": {"schedule": "decay", "epochs": 10},
}
# Where our defaults depart from the papers, for the sake of short runs.
AS_PUBLISHED: dict[str, Values] = {"twf": {"late_logits": False}, "derpp": {"late_logits": False}}
AS_PUBLISHED["icarl"] = {"fewest_logits": 1}


def _scenario(name: str, pretraining: str | None, data_set: str, tasks: int, protocol: Preset, twf: Preset) -> Scenario:
    methods = {method: Preset(ours=values) for method, values in BASELINES.items()}
    methods["twf"] |= twf
    for method, values in AS_PUBLISHED.items():
        methods[method] |= Preset(values)
    return Scenario(name, data_set, tasks, "label", PROTOCOL | protocol, methods, pretraining, reserves_head=True)


BIRDS = Preset(
    {"image_size": 224, "shift": 4 / 224, "memory": 400},
    {"backbone": "resnet50.tv_in1k", "epochs": 50, "batch_size": 64},
    {"schedule": "decay", "framing": "centre"},
)
SCENARIOS = (
    _scenario("a", "cifar100", "cifar10", 5, STEADY, Preset(TWF_A)),
    _scenario("a-short", "cifar100", "cifar10", 5, STEADY | Preset(ours={"epochs": 5}), Preset(TWF_A)),
    _scenario("b", "tiny-imagenet", "cifar100", 10, SMALL | STEPPED, Preset(unconfirmed=TWF_B)),
    _scenario("c", None, "cub200", 10, BIRDS, Preset(ours=TWF_A)),
    _scenario("d", "svhn", "cifar100", 10, SMALL | STEPPED | Preset(unconfirmed={"epochs": 50}), Preset(ours=TWF_B)),
)
