"""learn and check."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import twf
from twf.cli import options as o
from twf.cli.curating import print_suspects
from twf.cli.display import Bars, percent, print_json, print_table, progress_for, say
from twf.errors import UpdateRefusedError
from twf.results import Change, Update


@o.takes_learner_options
def learn(
    model: o.ModelDirectory,
    data: o.Data,
    method: Annotated[
        str | None, Option(metavar="M", help="twf-plus (default), frozen, twf, ... or module:Class.")
    ] = None,
    *,
    given: dict[str, Any],
    validation: Annotated[Path | None, Option(metavar="DATA", help="Measure the update on these images.")] = None,
    max_drop: Annotated[
        float | None,
        Option(metavar="POINTS", min=0, help="Refuse, with exit code 3, if old classes clearly lose more."),
    ] = None,
    skip_bad: o.SkipBad = False,
    json: o.Json = False,
) -> None:
    """Create MODEL from DATA, or teach it DATA's classes."""
    given |= {"method": method}
    o.must_exist(data, validation)
    workspace = twf.Workspace(model)
    _ = workspace.version  # a directory of something else is refused at once

    from twf.runtime.ranks import joined

    with joined(given["device"]) as ranks:
        given |= {"progress": progress_for(ranks.leads), "ranks": ranks}
        refused: UpdateRefusedError | None = None
        try:
            update = workspace.update(data, validation=validation, max_drop=max_drop, skip_bad=skip_bad, **given)
        except UpdateRefusedError as refusal:
            update, refused = refusal.update, refusal
    if ranks.leads:  # its exit code speaks for the job
        _show_update(update, refused is None, json)
        if refused is not None:
            raise refused


def _show_update(update: Update, accepted: bool, json: bool) -> None:
    if json:
        return print_json({"accepted": accepted, **dataclasses.asdict(update)})
    counts = {"met before": update.repeated, "relabelled": update.relabelled, "more held back": update.held_back}
    remarks = ", ".join(f"{count} {what}" for what, count in {**counts, "skipped": update.skipped}.items() if count)
    title = f"Update {update.number}" + ("" if update.trained else ", a fix without training")
    say(f"{title}: {update.images} images{f' ({remarks})' if remarks else ''} in {update.seconds:.0f} s")
    say(f"New classes: {', '.join(update.new_classes) or 'none'}")
    changes = {name: change for name, change in (("old classes", update.old), ("new classes", update.new)) if change}
    if changes:
        headings = ["Accuracy", "Before", "After", "Change, 90% interval", f"{update.measured_on.capitalize()} images"]
        print_table(headings, [(name, *_figures(change)) for name, change in changes.items()])
    else:
        say("No images to measure the update on; give --validation.")
    if update.regressions:
        say("")
        lost = [(each.name, each.mistaken_for, *_figures(each)) for each in update.regressions]
        print_table(["Harmed", "Now mistaken for", "Before", "After", "Change, 90% interval", "Images"], lost, 2)
    print_suspects(update.suspects)
    if update.alarms:
        say("".join(f"\nWarning: {alarm.message}" for alarm in update.alarms))


def _figures(change: Change) -> tuple[object, ...]:
    interval = " to ".join(f"{100 * (bound or 0):+.1f}" for bound in (change.low, change.high))
    return percent(change.before), percent(change.after), interval, change.images


def check(data: o.Data, json: o.Json = False) -> None:
    """Count DATA's images, and find bad, contradictory and leaked ones. Exits with 1 if there are any."""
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
            *(f"One image in two splits: {', '.join(names)}" for names in found.leaks),
        ]
        say("\n".join(["", *(f"Note: {note}" for note in found.notes), *(problems or ["No problems found."])]))
    if not found.ok:
        raise Exit(1)


COMMANDS = (learn, check)
