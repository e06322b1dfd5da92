"""Published results, to show beside a scenario's."""

from typing import Any

# Those of Boschini et al. (2022), as "FAA (FF)": Class-IL, then Task-IL. Memory 0 marks methods without one.
PUBLISHED: dict[tuple[str, str, int], tuple[str, str]] = {
    ("a", "joint", 0): ("92.89", "98.38"),
    ("a", "finetune", 0): ("19.76 (98.11)", "84.05 (17.75)"),
    ("a", "oewc", 0): ("26.10 (88.85)", "81.84 (19.50)"),
    ("a", "lwf", 0): ("19.80 (97.96)", "86.41 (14.35)"),
    ("a", "er", 500): ("67.24 (38.24)", "96.27 (2.23)"),
    ("a", "er", 5120): ("86.27 (13.68)", "97.89 (0.55)"),
    ("a", "co2l", 500): ("75.47 (21.80)", "96.77 (1.23)"),
    ("a", "co2l", 5120): ("87.59 (9.61)", "97.82 (0.53)"),
    ("a", "icarl", 500): ("76.73 (14.70)", "97.25 (0.74)"),
    ("a", "icarl", 5120): ("77.95 (12.90)", "97.52 (0.15)"),
    ("a", "derpp", 500): ("78.42 (20.18)", "94.25 (4.46)"),
    ("a", "derpp", 5120): ("87.88 (8.02)", "96.42 (1.99)"),
    ("a", "er-ace", 500): ("77.83 (10.63)", "96.41 (2.11)"),
    ("a", "er-ace", 5120): ("86.20 (5.58)", "97.60 (0.66)"),
    ("a", "twf", 500): ("83.65 (11.59)", "97.49 (0.86)"),
    ("a", "twf", 5120): ("89.55 (6.85)", "98.35 (0.17)"),
    ("b", "joint", 0): ("75.20", "93.40"),
    ("b", "finetune", 0): ("9.52 (92.31)", "73.50 (20.53)"),
    ("b", "oewc", 0): ("10.95 (81.71)", "65.56 (21.33)"),
    ("b", "lwf", 0): ("10.83 (90.87)", "86.19 (4.77)"),
    ("b", "er", 500): ("31.30 (63.40)", "85.98 (6.14)"),
    ("b", "er", 2000): ("46.80 (46.95)", "87.59 (4.85)"),
    ("b", "co2l", 500): ("33.40 (45.21)", "68.51 (21.51)"),
    ("b", "co2l", 2000): ("50.95 (31.20)", "82.96 (8.53)"),
    ("b", "icarl", 500): ("56.00 (19.27)", "89.99 (2.32)"),
    ("b", "icarl", 2000): ("58.10 (16.89)", "90.75 (1.68)"),
    ("b", "derpp", 500): ("43.65 (48.72)", "73.86 (20.08)"),
    ("b", "derpp", 2000): ("58.05 (29.65)", "86.63 (6.86)"),
    ("b", "er-ace", 500): ("53.38 (21.63)", "87.21 (3.33)"),
    ("b", "er-ace", 2000): ("57.73 (17.12)", "88.46 (2.46)"),
    ("b", "twf", 500): ("56.83 (23.89)", "89.82 (3.06)"),
    ("b", "twf", 2000): ("64.46 (15.23)", "91.11 (2.24)"),
    ("c", "joint", 0): ("78.54", "86.48"),
    ("c", "finetune", 0): ("8.56 (82.38)", "36.84 (50.95)"),
    ("c", "oewc", 0): ("8.20 (71.46)", "33.94 (40.36)"),
    ("c", "lwf", 0): ("8.59 (82.14)", "22.17 (67.08)"),
    ("c", "er", 400): ("45.82 (40.76)", "75.26 (9.82)"),
    ("c", "er", 1000): ("59.88 (25.65)", "80.19 (4.52)"),
    ("c", "co2l", 400): ("8.96 (32.04)", "22.91 (26.42)"),
    ("c", "co2l", 1000): ("16.53 (20.99)", "35.79 (16.61)"),
    ("c", "icarl", 400): ("46.55 (12.48)", "68.90 (3.14)"),
    ("c", "icarl", 1000): ("49.07 (11.24)", "70.57 (3.03)"),
    ("c", "derpp", 400): ("56.38 (26.59)", "77.16 (7.74)"),
    ("c", "derpp", 1000): ("67.35 (13.47)", "82.00 (3.25)"),
    ("c", "er-ace", 400): ("48.18 (25.79)", "74.34 (9.78)"),
    ("c", "er-ace", 1000): ("58.19 (16.56)", "78.27 (6.09)"),
    ("c", "twf", 400): ("57.78 (18.32)", "79.35 (5.77)"),
    ("c", "twf", 1000): ("68.32 (6.74)", "82.81 (2.14)"),
    ("d", "icarl", 500): ("39.59 (21.81)", "78.89 (4.04)"),
    ("d", "icarl", 2000): ("42.02 (18.78)", "80.65 (2.24)"),
    ("d", "derpp", 500): ("36.46 (53.47)", "75.05 (16.22)"),
    ("d", "derpp", 2000): ("52.29 (24.04)", "83.36 (8.04)"),
    ("d", "twf", 500): ("43.56 (40.02)", "80.89 (10.12)"),
    ("d", "twf", 2000): ("56.15 (21.51)", "87.30 (3.12)"),
}

THIRD_PARTY = "‡"
VIT_SCENARIOS = ("vit-cifar100", "vit-imagenet-r", "vit-cub")
# The method, what a run must have in common with the figure, and "last (average incremental)" in each of those
# scenarios. The first row that fits counts.
ON_VIT: list[tuple[str, dict[str, Any], tuple[str | None, ...]]] = [
    ("simplecil", {"framing": "whole"}, ("83.4‡", None, None)),
    ("simplecil", {"tasks": 10}, ("81.28 (87.13)", "54.55", "86.77")),
    ("simplecil", {"tasks": 20}, ("81.28 (87.57)", "54.55", "86.77")),
    ("simplecil", {}, ("81.28", "54.55", "86.77")),
    ("fecam", {}, ("85.7", "63.7", None)),
    ("ranpac", {"tasks": 10, "adapter": False, "projections": 0}, ("87.0", None, None)),
    ("ranpac", {"tasks": 10, "adapter": False}, ("89.0", "71.8", "88.7")),
    ("ranpac", {"tasks": 10}, ("92.2", "77.9", "90.3")),
    ("slca", {"tasks": 10}, ("91.53", "77.00", "84.71‡")),
    ("l2p", {"tasks": 10}, ("83.83‡", "61.57‡", "62.21‡")),
    ("dualprompt", {"tasks": 10}, ("86.51‡", "68.13‡", "66.00‡")),
    ("coda-prompt", {"tasks": 10}, ("86.25‡", "75.45‡", "77.23‡")),
    ("inflora", {"tasks": 10}, ("86.95", "75.97", "70.82‡")),
]


def _is_usual_stream(config: dict[str, Any]) -> bool:
    return not (config.get("shots") or config.get("blurry"))


def twf_paper(config: dict[str, Any]) -> tuple[str | None, str | None]:
    key = (config["scenario"], config["method"])
    found = PUBLISHED.get((*key, config["memory"])) or PUBLISHED.get((*key, 0))
    return found if found and _is_usual_stream(config) else (None, None)


def vit_papers(config: dict[str, Any]) -> str | None:
    if config["scenario"] not in VIT_SCENARIOS or not _is_usual_stream(config):
        return None
    sizes = list(map(len, config["tasks"]))
    facts = config | {"tasks": len(sizes) if max(sizes) - min(sizes) <= 1 else None}
    rows = (cells for method, needs, cells in ON_VIT if method == config["method"] and needs.items() <= facts.items())
    return next((cells[VIT_SCENARIOS.index(config["scenario"])] for cells in rows), None)
