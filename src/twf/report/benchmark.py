"""`twf report`: a benchmark's results as one page and three tables."""

import json
from pathlib import Path
from statistics import fmean

from twf.errors import DataError
from twf.report import figures
from twf.report.groups import Group, group_runs
from twf.report.pages import write_page
from twf.report.tables import summary_csv, summary_table
from twf.runtime.files import StrPath, write_atomically


def write_report(directory: StrPath) -> list[Path]:
    directory = Path(directory).expanduser()
    path = directory / "results.json"
    try:
        groups = group_runs(json.loads(path.read_bytes()))
        table = summary_table(groups)
    except FileNotFoundError:
        raise DataError(f"{path} does not exist; run `twf bench` with `out={directory}` first") from None
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{path} does not hold the results of `twf bench` ({error!r})") from None
    if not groups:
        raise DataError(f"{path} holds no finished run")
    csv, groups = summary_csv(groups), [group for group in groups if len(group.orders) == 1]
    matrices = {group.label: list(zip(group.steps, _mean_matrix(group), strict=True)) for group in groups}
    gated = [group for group in groups if group.runs[0]["gate_pictures"]]
    texts = {"table.md": table.markdown(), "table.tex": table.latex(), "table.csv": csv}
    write_page(
        directory / "report.html",
        "benchmark.html",
        groups=groups,
        table=table,
        texts=texts,
        curves=figures.curves(groups),
        drift=figures.drift(groups),
        matrices=matrices,
        gates=[(group, figures.gates(group.runs[0]["gate_pictures"])) for group in gated],
    )
    for name, text in texts.items():
        write_atomically(directory / name, text)
    return [directory / name for name in ("report.html", *texts)]


def _mean_matrix(group: Group) -> list[list[float | None]]:
    rows = zip(*(run["class_il"]["matrix"] for run in group.runs), strict=True)
    return [[None if None in cells else fmean(cells) for cells in zip(*seeds, strict=True)] for seeds in rows]
