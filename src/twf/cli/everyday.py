"""learn, predict, evaluate, check and export."""

import contextlib
import csv
import dataclasses
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import twf
from twf.cli import options as o
from twf.errors import ModelError, SettingsError, UpdateRefusedError
from twf.results import Prediction, Update

if TYPE_CHECKING:
    from twf.learner import Learner


def learn(
    model: o.ModelDirectory,
    data: o.Data,
    method: Annotated[
        str | None, Option(metavar="M", help="twf-plus (default), frozen, twf, ... or module:Class.")
    ] = None,
    backbone: o.Backbone = None,
    weights: o.Weights = None,
    image_size: o.ImageSize = None,
    memory: o.MemorySize = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    settings: o.Set = None,
    validation: Annotated[Path | None, Option(metavar="DATA", help="Measure the update on these images.")] = None,
    max_drop: Annotated[
        float | None, Option(metavar="POINTS", min=0, help="Refuse, with exit code 3, if old classes lose more.")
    ] = None,
    skip_bad: o.SkipBad = False,
    json: o.Json = False,
) -> None:
    """Create MODEL from DATA, or teach it DATA's classes."""
    from twf.store import Store

    given = o.assignments(
        settings, image_size=image_size, memory=memory, epochs=epochs, batch_size=batch_size, seed=seed
    )
    given |= {"method": method, "backbone": backbone, "weights": weights, "device": device, "precision": precision}
    o.must_exist(data, validation, weights)
    store = Store(model)
    store.states()

    from twf.cli.display import progress_for
    from twf.ranks import joined

    with joined(device) as ranks, store.locked() if ranks.leads else contextlib.nullcontext():
        ranks.wait()
        latest = [state.identity for state in store.states()[-1:]]
        if any(other != latest for other in ranks.collect([latest])):
            raise ModelError(f"the processes see different models at {model}; it must be on storage that all share")
        given |= {"progress": progress_for(ranks.leads), "ranks": ranks}
        learner = twf.load(model, **given) if latest else twf.Learner(**given)
        refused: UpdateRefusedError | None = None
        try:
            update = learner.learn(
                data, validation=validation, max_drop=max_drop, skip_bad=skip_bad, resume_file=store.resume_file
            )
        except UpdateRefusedError as refusal:
            update, refused = refusal.update, refusal
        if refused is None:
            learner.save(model)
        elif ranks.leads:
            store.resume_file.unlink(missing_ok=True)
    if ranks.leads:  # its exit code speaks for the job
        _show_update(update, refused is None, json)
        if refused is not None:
            raise refused


def _show_update(update: Update, accepted: bool, json: bool) -> None:
    from twf.cli.display import percent, print_json, print_table, say

    if json:
        return print_json({"accepted": accepted, **dataclasses.asdict(update)})
    counts = {"met before": update.repeated, "relabelled": update.relabelled, "more held back": update.held_back}
    remarks = ", ".join(f"{count} {what}" for what, count in {**counts, "skipped": update.skipped}.items() if count)
    say(f"Update {update.number}: {update.images} images{f' ({remarks})' if remarks else ''} in {update.seconds:.0f} s")
    say(f"New classes: {', '.join(update.new_classes) or 'none'}")
    changes = {name: change for name, change in (("old classes", update.old), ("new classes", update.new)) if change}
    if not changes:
        return say("No images to measure the update on; give --validation.")
    rows = [(name, percent(change.before), percent(change.after), change.images) for name, change in changes.items()]
    print_table(["Accuracy", "Before", "After", f"{update.measured_on.capitalize()} images"], rows)
    if update.regressions:
        lost = [(r.name, r.mistaken_for, percent(r.before), percent(r.after), r.images) for r in update.regressions]
        say("")
        print_table(["Lost most", "Now mistaken for", "Before", "After", "Images"], lost, text_columns=2)


def _open(model: Path, backbone: str | None, device: str, precision: str) -> "Learner":
    from twf.cli.display import Bars
    from twf.store import Store

    Store(model).kept()
    return twf.load(model, backbone=backbone, predict_only=True, device=device, precision=precision, progress=Bars())


def predict(
    model: o.ModelDirectory,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders or zips of them.")],
    top: Annotated[int, Option(metavar="K", min=1, help="Also give the K likeliest classes.")] = 1,
    unknown: Annotated[bool, Option("--unknown", help='Answer "none of these" for unfamiliar images.')] = False,
    max_novelty: Annotated[float | None, Option(metavar="X", min=0, help="--unknown, at this novelty.")] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    backbone: o.OwnBackbone = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    json: o.Json = False,
) -> None:
    """Classify images. Exits with 1 if any cannot be read."""
    if as_csv and json:
        raise SettingsError("give --csv or --json, not both")
    learner, unreadable = _open(model, backbone, device, precision), []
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
    from twf.cli.display import print_json

    for each in predictions:
        line = {"path": each.path, "label": each.label, "probability": each.probability, "novelty": each.novelty}
        ranked = [{"label": label, "probability": chance} for label, chance in each.top.items()]
        print_json({**line, **({"error": each.error} if each.error else {"top": ranked} if top > 1 else {})})


def _print_csv(predictions: Iterable[Prediction], top: int) -> None:
    from twf.report.cells import spreadsheet_row

    writer = csv.writer(sys.stdout, lineterminator="\n")
    ranks = [f"{column}_{rank}" for rank in range(2, top + 1) for column in ("label", "probability")]
    writer.writerow(["path", "label", "probability", "novelty", "error", *ranks])
    for each in predictions:
        others: list[object] = [cell for pair in list(each.top.items())[1:] for cell in pair] or [None] * len(ranks)
        writer.writerow(spreadsheet_row([each.path, each.label, each.probability, each.novelty, each.error, *others]))


def _print_predictions(predictions: Iterable[Prediction], top: int) -> None:
    from twf.cli.display import percent, print_table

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
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    json: o.Json = False,
) -> None:
    """Measure accuracy on labelled images."""
    from twf.cli.display import percent, print_json, print_table, say

    o.must_exist(data)
    result = _open(model, backbone, device, precision).evaluate(data, skip_bad=skip_bad)
    if report is not None:
        from twf.report.evaluation import write_evaluation_page

        write_evaluation_page(result, report)
    if json:
        return print_json({key: value for key, value in vars(result).items() if key != "mistakes"})
    rows = ((name, percent(share), sum(result.confusion[name].values())) for name, share in result.per_class.items())
    print_table(["Class", "Accuracy", "Images"], rows)
    say(f"\nAccuracy {percent(result.accuracy)} on {result.images} images")
    if result.unknown_classes:
        listing = ", ".join(f"{name} ({count})" for name, count in result.unknown_classes.items())
        say(f"Not scored, since the model lacks these classes: {listing}")
    if result.skipped:
        say(f"Skipped {result.skipped} unreadable image(s)")


def check(data: o.Data, json: o.Json = False) -> None:
    """Count DATA's images, and find bad, contradictory and leaked ones. Exits with 1 if there are any."""
    from twf.cli.display import Bars, print_json, print_table, say

    o.must_exist(data)
    found = twf.check(data, progress=Bars())
    if json:
        print_json({"ok": found.ok, **dataclasses.asdict(found)})
    else:
        classes = sorted({name for counts in found.counts.values() for name in counts})
        rows = ([name, *(counts.get(name, 0) for counts in found.counts.values())] for name in classes)
        print_table(["Class", *map(str.capitalize, found.counts)], rows)
        problems = [
            *(f"Unreadable: {name}: {reason}" for name, reason in found.bad.items()),
            *(f"One image under different labels: {', '.join(names)}" for names in found.conflicts),
            *(f"One image in both train and test: {', '.join(names)}" for names in found.leaks),
        ]
        say("\n".join(["", *(f"Note: {note}" for note in found.notes), *(problems or ["No problems found."])]))
    if not found.ok:
        raise Exit(1)


def export(
    model: o.ModelDirectory,
    out: Annotated[Path, Argument(metavar="OUT.onnx")],
    backbone: o.OwnBackbone = None,
    json: o.Json = False,
) -> None:
    """Write the model as one ONNX file, checked against ONNX Runtime."""
    from twf.cli.display import print_json, say

    learner = _open(model, backbone, "cpu", "float32")
    difference, size = twf.export(learner, out), learner.image_size
    if json:
        return print_json({"path": str(out), "classes": learner.classes, "image_size": size, "difference": difference})
    say(f"Wrote {out}: {len(learner.classes)} classes, uint8 N×{size}×{size}×3 in")
    say(f"ONNX Runtime agrees to within {difference:.0e}")


COMMANDS = (learn, predict, evaluate, check, export)
