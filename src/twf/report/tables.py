"""Groups of runs as tables in the papers' layouts."""

import csv
import io
import statistics
from collections import defaultdict
from typing import Any, NamedTuple

from twf.data.sheets import spreadsheet_row
from twf.report.cells import latex_cell, markdown_cell
from twf.report.groups import KINDS, Group, order_name
from twf.report.published import THIRD_PARTY, twf_paper, vit_papers

BY_TASK = ("faa", "ff", "backward_transfer", "average_incremental")
BY_IMAGE = ("last_by_image", "average_incremental_by_image", "drop_by_image")


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    notes: list[str]

    def markdown(self) -> str:
        lines = [list(map(markdown_cell, row)) for row in (self.headings, *self.rows)]
        lines.insert(1, ["---", *["---:"] * (len(self.headings) - 1)])
        notes = [f"\n{markdown_cell(note)}\n" for note in self.notes]
        return "".join([*(f"| {' | '.join(line)} |\n" for line in lines), *notes])

    def latex(self) -> str:
        head, *body = (" & ".join(map(latex_cell, row)) + r" \\" for row in (self.headings, *self.rows))
        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}"
        notes = [f"% {' '.join(latex_cell(note).split())}" for note in self.notes]
        return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", *notes, ""])


def _cells(group: Group) -> dict[str, str | None]:
    """By heading. A column in which all are None is left out."""
    config = group.config
    return {
        "Method": group.label,
        **{
            f"{name} FAA (FF)": f"{group.figure(kind, 'faa')} ({group.figure(kind, 'ff')})"
            for kind, name in KINDS.items()
        },
        **{f"Paper: {name}": cell for name, cell in zip(KINDS.values(), twf_paper(config), strict=True)},
        "Average, tasks": group.figure("class_il", "average_incremental"),
        "Last, images": group.figure("class_il", "last_by_image"),
        "Average, images": group.figure("class_il", "average_incremental_by_image"),
        "Drop": group.figure("class_il", "drop_by_image") if config.get("shots") else None,
        "Published last (average)": vit_papers(config),
        "Seeds": _seeds(group),
        "Seconds": f"{statistics.fmean(run['seconds'] for run in group.runs):.0f}",
    }


def _seeds(group: Group) -> str:
    """Of each order."""
    fewest, most = (choose(map(len, group.orders)) for choose in (min, max))
    return str(most) if fewest == most else f"{fewest} to {most}"


def _model(config: dict[str, Any]) -> str:
    start = f"weights {config['weights'][:12]}" if config["weights"] else None
    start = start or ("pretrained" if config["pretrained"] else "random weights")
    return f"{config['backbone']} ({start}) at {config['image_size']} px"


def _conditions(config: dict[str, Any]) -> str:
    facts = [_model(config), config["precision"], f"code {config['code']}"]
    facts += ["scored on a fifth of train"] * config["validation"]
    facts += [f"only {config['per_class']} image(s) a class"] if config["per_class"] else []
    if overrides := config.get("overrides"):
        facts.append(f"unlike scenario {config['scenario']} in {', '.join(overrides)}")
    return "; ".join(facts)


def summary_table(groups: list[Group]) -> Table:
    cells = list(map(_cells, groups))
    headings = [heading for heading in (cells[0] if cells else ()) if any(row[heading] for row in cells)]
    families: dict[str, dict[str, None]] = defaultdict(dict)
    for group in groups:
        families[_conditions(group.config)][group.family] = None
    notes = [f"{', '.join(names)}: {conditions}." for conditions, names in families.items()]
    if any(len(group.orders) > 1 for group in groups):
        notes.append("± is over the seeds of one order; in a mean of orders, over the orders.")
    if any(THIRD_PARTY in (vit_papers(group.config) or "") for group in groups):
        notes.append(f"{THIRD_PARTY} A third party's figure, not the authors'.")
    return Table(headings, [[row[heading] or "–" for heading in headings] for row in cells], notes)


def _numbers(group: Group, metrics: tuple[str, ...]) -> dict[str, float | None]:
    return {
        f"{kind}_{metric}{suffix}": value
        for kind in KINDS
        for metric in metrics
        for suffix, value in zip(("", "_sd"), group.spread(kind, metric), strict=True)
    }


def summary_csv(groups: list[Group]) -> str:
    """Plain numbers, one to a cell."""
    rows = [
        {
            "method": group.label,
            "seeds": min(map(len, group.orders)),
            **_numbers(group, BY_TASK),
            **{f"paper_{kind}": cell for kind, cell in zip(KINDS, twf_paper(group.config), strict=True)},
            **_numbers(group, BY_IMAGE),
            "published": vit_papers(group.config),
            "order": " ".join(order_name(runs[0]["config"]) for runs in group.orders),
            "orders": len(group.orders),
            "model": _model(group.config),
        }
        for group in groups
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(spreadsheet_row(row.values()) for row in rows)
    return text.getvalue()
