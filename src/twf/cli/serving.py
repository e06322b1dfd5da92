"""predict, evaluate and export."""

import csv
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import twf
from twf.cli import options as o
from twf.cli.display import Bars, percent, print_json, print_table, say
from twf.data.names import first_few
from twf.data.sheets import spreadsheet_row
from twf.errors import SettingsError
from twf.results import Prediction
from twf.runtime.licences import described


def _open(model: Path, **arguments: Any) -> "twf.Learner":
    return twf.load(model, predict_only=True, progress=Bars(), **arguments)


def predict(
    model: o.ModelDirectory,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders or zips of them.")],
    top: Annotated[int, Option(metavar="K", min=1, help="Also give the K likeliest classes.")] = 1,
    unknown: Annotated[bool, Option("--unknown", help='Answer "none of these" for unfamiliar images.')] = False,
    max_novelty: Annotated[float | None, Option(metavar="X", min=0, help="--unknown, at this novelty.")] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    backbone: o.OwnBackbone = None,
    readout: o.OwnReadout = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    json: o.Json = False,
) -> None:
    """Classify images. Exits with 1 if any cannot be read."""
    if as_csv and json:
        raise SettingsError("give --csv or --json, not both")
    learner, unreadable = _open(model, backbone=backbone, readout=readout, device=device, precision=precision), []
    top = min(top, len(learner.classes))

    def predictions() -> Iterable[Prediction]:
        for each in learner.predictions(paths, top=top, unknown=unknown if max_novelty is None else max_novelty):
            if each.error:
                unreadable.append(each.path)
                learner.progress.note(f"cannot read {each.path}: {each.error}")
            yield each

    (_print_lines if json else _print_csv if as_csv else _print_predictions)(predictions(), top)
    if unreadable:
        raise Exit(1)


def _print_lines(predictions: Iterable[Prediction], top: int) -> None:
    for each in predictions:
        line = {"path": each.path, "label": each.label, "probability": each.probability, "novelty": each.novelty}
        ranked = [{"label": label, "probability": chance} for label, chance in each.top.items()]
        print_json({**line, **({"error": each.error} if each.error else {"top": ranked} if top > 1 else {})})


def _print_csv(predictions: Iterable[Prediction], top: int) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    ranks = [f"{column}_{rank}" for rank in range(2, top + 1) for column in ("label", "probability")]
    writer.writerow(["path", "label", "probability", "novelty", "error", *ranks])
    for each in predictions:
        others: list[object] = [cell for pair in list(each.top.items())[1:] for cell in pair] or [None] * len(ranks)
        writer.writerow(spreadsheet_row([each.path, each.label, each.probability, each.novelty, each.error, *others]))


def _print_predictions(predictions: Iterable[Prediction], top: int) -> None:
    def row(each: Prediction) -> list[str]:
        if each.error:
            return [each.path, f"(unreadable: {each.error})"]
        others = ", ".join(f"{label} {percent(chance)}" for label, chance in list(each.top.items())[1:])
        cells = [each.path, each.label or "(none of these)", percent(each.probability), f"{each.novelty:.2f}"]
        return [*cells, others] if top > 1 else cells

    headings = ["Image", "Label", "Probability", "Novelty", *(["Next"] if top > 1 else [])]
    print_table(headings, map(row, predictions), text_columns=2)


def evaluate(
    model: o.ModelDirectory,
    data: o.Data,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page on the mistakes.")] = None,
    skip_bad: o.SkipBad = False,
    backbone: o.OwnBackbone = None,
    readout: o.OwnReadout = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    json: o.Json = False,
) -> None:
    """Measure accuracy on labelled images."""
    o.must_exist(data)
    learner = _open(model, backbone=backbone, readout=readout, device=device, precision=precision)
    result = learner.evaluate(data, skip_bad=skip_bad)
    if report is not None:
        from twf.report.evaluation import write_evaluation_page

        settings, name = learner.model.settings, model.expanduser().resolve().name
        about = f"{settings.method} on {settings.backbone} at {settings.image_size} px"
        write_evaluation_page(result, report, f"Model {name}, after {learner.updates} update(s): {about}")
    if json:
        return print_json({key: value for key, value in vars(result).items() if key != "mistakes"})
    rows = ((name, percent(share), sum(result.confusion[name].values())) for name, share in result.per_class.items())
    print_table(["Class", "Accuracy", "Images"], rows)
    say(f"\nAccuracy {percent(result.accuracy)} on {result.images} images")
    if result.unknown_classes:
        listing = first_few([f"{name} ({count})" for name, count in result.unknown_classes.items()], 10)
        say(f"Not scored, since the model lacks these classes: {listing}")
    if result.skipped:
        say(f"Skipped {result.skipped} unreadable image(s)")


def export(
    model: o.ModelDirectory,
    out: Annotated[Path, Argument(metavar="OUT.onnx")],
    int8: Annotated[bool, Option("--int8", help="In 8 bits: smaller, and for transformers faster.")] = False,
    sample: Annotated[Path | None, Option(metavar="PATH", help="Check --int8 on these, not on stored images.")] = None,
    backbone: o.OwnBackbone = None,
    readout: o.OwnReadout = None,
    json: o.Json = False,
) -> None:
    """Write the model as one ONNX file, checked against ONNX Runtime."""
    o.must_exist(sample)
    if sample and not int8:
        raise SettingsError("give --sample only with --int8")
    arguments: dict[str, Any] = {"backbone": backbone, "readout": readout, "device": "cpu", "precision": "float32"}
    learner = twf.load(model, predict_only=not int8 or bool(sample), progress=Bars(), **arguments)
    from twf.inference.export import write_onnx

    file, size = write_onnx(learner, out, int8, sample), learner.image_size
    licences = learner.model.knowledge.state.licences or {}
    if json:
        facts = {"classes": learner.classes, "image_size": size, "int8": int8, "licences": licences}
        return print_json({"path": str(out), **facts, **file._asdict()})
    say(f"Wrote {out}: {len(learner.classes)} classes, {file.bytes / 1e6:.1f} MB, uint8 N×H×W×3 of any size in")
    if int8:
        say(f"It names the same class as the model for {percent(file.agreement)} of {file.images} images")
        say(f"Its max_novelty is {file.max_novelty:.3f}, for the model's {learner.max_novelty:.3f}")
    else:
        say(f"ONNX Runtime agrees to within {file.difference:.0e}")
    for line in described(licences):
        say(line)


COMMANDS = (predict, evaluate, export)
