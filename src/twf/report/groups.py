"""Runs grouped over seeds, and those groups over class orders."""

import hashlib
import json
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

Result = dict[str, Any]
KINDS = {"class_il": "Class-IL", "task_il": "Task-IL"}


@dataclass
class Group:
    """Runs that differ only in their seed or, where there are several `orders`, in their order too."""

    family: str  # the method, with the settings that tell it from its peers
    label: str
    orders: list[list[Result]]

    @property
    def runs(self) -> list[Result]:
        return [run for runs in self.orders for run in runs]

    @property
    def config(self) -> dict[str, Any]:
        return self.runs[0]["config"]

    @property
    def steps(self) -> list[int]:
        """How many tasks each row of a matrix has behind it. `joint` has only the last."""
        tasks = len(self.config["tasks"])
        return list(range(1, tasks + 1))[-len(self.runs[0]["class_il"]["matrix"]) :]

    def spread(self, kind: str, metric: str) -> tuple[float | None, float | None]:
        """Mean and standard deviation, where defined: over one order's seeds, or over the orders' means."""
        orders = [[value for run in runs if (value := run[kind].get(metric)) is not None] for runs in self.orders]
        values = orders[0] if len(orders) == 1 else [statistics.fmean(seeds) for seeds in orders if seeds]
        return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None

    def figure(self, kind: str, metric: str) -> str:
        mean, deviation = self.spread(kind, metric)
        return "–" if mean is None else f"{mean:z.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def order_name(config: dict[str, Any]) -> str:
    return config.get("order") or hashlib.sha256(json.dumps(config["tasks"]).encode()).hexdigest()[:6]


def _without_order(config: dict[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in config.items() if key not in ("seed", "order", "stream", "cut", "overrides")}
    sizes = "/".join(str(len(task)) for task in config["tasks"])
    return rest | {"tasks": config.get("cut", sizes), "folders": sorted(config.get("folders") or ()) or None}


def group_runs(runs: list[Result]) -> list[Group]:
    """A group for each order, and after a family's several orders, one of them all."""
    families: dict[str, dict[str, dict[int, Result]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        config = run["config"]
        stream = json.dumps([config["tasks"], config.get("stream")])
        families[json.dumps(_without_order(config), sort_keys=True)][stream][run["seed"]] = run
    configs = [json.loads(key) for key in families]
    named = len({order_name(run["config"]) for run in runs}) > 1
    groups = []
    for config, streams in zip(configs, families.values(), strict=True):
        family, orders = _label(config, configs), [list(seeds.values()) for seeds in streams.values()]
        for seeds in orders:
            groups.append(
                Group(family, f"{family} order={order_name(seeds[0]['config'])}" if named else family, [seeds])
            )
        if len(orders) > 1:
            groups.append(Group(family, f"{family}, mean of {len(orders)} orders", orders))
    return groups


def _label(config: dict[str, Any], configs: list[dict[str, Any]]) -> str:
    peers = [other for other in configs if other["method"] == config["method"]]
    usual = {key: Counter(str(peer.get(key)) for peer in peers).most_common() for key in config}
    told = [
        f"{key}={str(value)[: None if key == 'backbone' else 24]}"
        for key, value in config.items()
        if len(usual[key]) > 1 and (str(value) != usual[key][0][0] or usual[key][0][1] == usual[key][1][1])
    ]
    return " ".join([config["method"], *told])
