"""Runs grouped over seeds, as tables in the paper's layout."""

import csv
import io
import json
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from twf.data.sheets import spreadsheet_row
from twf.report.cells import latex_cell, markdown_cell
from twf.report.published import PUBLISHED

Result = dict[str, Any]
KINDS = {"class_il": "Class-IL", "task_il": "Task-IL"}


@dataclass
class Group:
    """Runs that differ only in their seed."""

    label: str
    runs: list[Result]

    @property
    def config(self) -> dict[str, Any]:
        return self.runs[0]["config"]

    def spread(self, kind: str, metric: str) -> tuple[float | None, float | None]:
        """Mean and standard deviation, where defined."""
        values = [run[kind][metric] for run in self.runs if run[kind][metric] is not None]
        return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None

    def figure(self, kind: str, metric: str) -> str:
        mean, deviation = self.spread(kind, metric)
        return "–" if mean is None else f"{mean:z.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")

    def published(self) -> tuple[str, str]:
        key = (self.config["scenario"], self.config["method"])
        return PUBLISHED.get((*key, self.config["memory"])) or PUBLISHED.get((*key, 0), ("–", "–"))


def _without_seed(run: Result) -> dict[str, Any]:
    config = {key: value for key, value in run["config"].items() if key != "seed"}
    return config | {"tasks": "/".join(str(len(task)) for task in config["tasks"])}  # a seed may shuffle the classes


def group_runs(runs: list[Result]) -> list[Group]:
    """Groups of one method are labelled with the settings that tell them apart."""
    grouped = defaultdict(list)
    for run in runs:
        grouped[json.dumps(_without_seed(run), sort_keys=True)].append(run)
    configs = [json.loads(key) for key in grouped]
    groups = []
    for config, members in zip(configs, grouped.values(), strict=True):
        peers = [other for other in configs if other["method"] == config["method"]]
        usual = {key: Counter(str(peer.get(key)) for peer in peers).most_common() for key in config}
        told = [
            f"{key}={str(value)[:24]}"
            for key, value in config.items()
            if len(usual[key]) > 1 and (str(value) != usual[key][0][0] or usual[key][0][1] == usual[key][1][1])
        ]
        groups.append(Group(" ".join([config["method"], *told]), members))
    return groups


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [list(map(markdown_cell, row)) for row in (self.headings, *self.rows)]
        lines.insert(1, ["---", *["---:"] * (len(self.headings) - 1)])
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        head, *body = (" & ".join(map(latex_cell, row)) + r" \\" for row in (self.headings, *self.rows))
        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}"
        return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def summary_table(groups: list[Group]) -> Table:
    compared = any(group.config["scenario"] for group in groups)
    headings = ["Method", *(f"{name} FAA (FF)" for name in KINDS.values())]
    headings += [f"Paper: {name}" for name in KINDS.values() if compared]
    rows = [
        [
            group.label,
            *(f"{group.figure(kind, 'faa')} ({group.figure(kind, 'ff')})" for kind in KINDS),
            *(group.published() if compared else ()),
            str(len(group.runs)),
            f"{statistics.fmean(run['seconds'] for run in group.runs):.0f}",
        ]
        for group in groups
    ]
    return Table([*headings, "Seeds", "Seconds"], rows)


def summary_csv(groups: list[Group]) -> str:
    """Plain numbers, one to a cell."""
    metrics = [(kind, metric) for kind in KINDS for metric in ("faa", "ff", "backward_transfer", "average_incremental")]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    figures = [f"{kind}_{metric}{suffix}" for kind, metric in metrics for suffix in ("", "_sd")]
    writer.writerow(["method", "seeds", *figures, *(f"paper_{kind}" for kind in KINDS)])
    for group in groups:
        values = [value for kind, metric in metrics for value in group.spread(kind, metric)]
        paper = [cell.replace("–", "") for cell in group.published()]
        writer.writerow(spreadsheet_row([group.label, len(group.runs), *values, *paper]))
    return text.getvalue()
