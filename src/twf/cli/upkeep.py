"""info, history, images, copy, rollback, forget, rename and rebuild."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import twf
from twf.cli import options as o
from twf.cli.display import Bars, percent, print_json, print_table, say
from twf.runtime.licences import described


def info(model: o.ModelDirectory, json: o.Json = False) -> None:
    """Show a model's classes and settings."""
    facts = twf.info(model)
    if json:
        return print_json(facts)
    print_table(["Class", "Images learned"], facts["images"].items())
    say(
        "\n{method} on {backbone} at {image_size} px, memory {memory}".format(**facts["settings"])
        + "\n{updates} update(s); {stored_images} images stored, {held_back_images} held back; ".format(**facts)
        + f"{facts['bytes'] / 1e6:.0f} MB with {facts['rollbacks']} earlier state(s), "
        + f"{facts['state_bytes'] / 1e6:.0f} MB for the current one"
        + "".join(f"\n{line}" for line in described(facts["licences"]))
    )


def history(model: o.ModelDirectory, json: o.Json = False) -> None:
    """List a model's updates."""
    events = twf.history(model)
    if json:
        return print_json(events)

    def row(event: dict[str, Any]) -> list[object]:
        classes, old, new = event["classes"], event["old"], event["new"]
        return [
            event["time"].replace("T", " ")[:16],
            event["action"],
            ", ".join(classes[:3]) + (f" and {len(classes) - 3} more" if len(classes) > 3 else ""),
            event["images"] or "",
            f"{percent(old['before'])} → {percent(old['after'])}" if old else "",
            percent(new["after"]) if new else "",
        ]

    print_table(["Time (UTC)", "Action", "Classes", "Images", "Old classes", "New"], map(row, events), text_columns=3)


def images(
    model: o.ModelDirectory,
    label: Annotated[str | None, Argument(metavar="[CLASS]")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write them here, as class folders of PNG files.")] = None,
    json: o.Json = False,
) -> None:
    """List the images that a model holds, or write them out."""
    workspace = twf.Workspace(model)
    found = workspace.images(label)
    rows = [dataclasses.asdict(image) for image in found]
    if out is not None:
        files = workspace.gallery().write(out, found, Bars())
        rows = [{**row, "file": str(file)} for row, file in zip(rows, files, strict=True)]
    if json:
        return print_json(rows)
    if out is not None:
        return say(f"Wrote {len(found)} image(s) to {out}.")
    cells = ([image.id, image.source or "", image.label, "yes" if image.held_back else ""] for image in found)
    print_table(["Id", "Source", "Class", "Held back"], cells, text_columns=4)


def _done(model: Path, message: str, json: bool, **facts: Any) -> None:
    now = twf.info(model)
    if json:
        return print_json({**facts, **now})
    say(f"{message} The model has {len(now['classes'])} classes, after {now['updates']} update(s).")


def rollback(model: o.ModelDirectory, json: o.Json = False) -> None:
    """Undo the last learn or rename."""
    twf.rollback(model)
    _done(model, "Rolled back.", json)


def forget(
    model: o.ModelDirectory,
    classes: Annotated[list[str] | None, Argument(metavar="[CLASS]...")] = None,
    image: Annotated[list[Path] | None, Option(metavar="FILE", help="Remove the stored copy of this image.")] = None,
    readout: o.OwnReadout = None,
    json: o.Json = False,
) -> None:
    """Remove classes or stored images from every kept state, for good."""
    removed = twf.forget(model, classes or [], images=image or [], readout=readout)
    _done(model, f"Removed {removed} stored image(s).", json, removed_images=removed)


def rename(
    model: o.ModelDirectory,
    old: Annotated[str, Argument(metavar="OLD")],
    new: Annotated[str, Argument(metavar="NEW")],
    merge: Annotated[bool, Option("--merge", help="Join OLD to the existing class NEW.")] = False,
    json: o.Json = False,
) -> None:
    """Rename a class, or merge it into another."""
    twf.rename(model, old, new, merge=merge)
    _done(model, f"'{old}' is now {'part of ' if merge else ''}'{new}'.", json)


COMMANDS = (info, history, images, rollback, forget, rename)
