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


def copy(
    model: o.ModelDirectory,
    destination: Annotated[Path, Argument(metavar="DEST", help="A new or empty directory.")],
    no_images: Annotated[bool, Option("--no-images", help="Leave out the stored images and all about them.")] = False,
    json: o.Json = False,
) -> None:
    """Copy a model's current state, to hand it over."""
    twf.copy(model, destination, images=not no_images, progress=Bars())
    without = " without images, so it cannot replay or check the classes that it has" if no_images else ""
    _done(destination, f"Copied to {destination}{without}.", json)


def rollback(model: o.ModelDirectory, json: o.Json = False) -> None:
    """Undo the last learn, rename or rebuild."""
    twf.rollback(model)
    _done(model, "Rolled back.", json)


def forget(
    model: o.ModelDirectory,
    classes: Annotated[list[str] | None, Argument(metavar="[CLASS]...")] = None,
    image: Annotated[
        list[Path] | None,
        Option(metavar="FILE|NAME|ID", help="A file, whose stored copies go; or a stored image's source name or id."),
    ] = None,
    readout: o.OwnReadout = None,
    json: o.Json = False,
) -> None:
    """Remove classes or stored images from every kept state, for good."""
    removed = twf.forget(model, classes or [], images=image or [], readout=readout, progress=Bars())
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


@o.takes_learner_options
def rebuild(
    model: o.ModelDirectory,
    data: Annotated[
        list[Path] | None, Argument(metavar="[DATA]...", help="Originals of the stored images, and any more.")
    ] = None,
    method: Annotated[str | None, Option(metavar="M", help="Another method than the model's.")] = None,
    *,
    given: dict[str, Any],
    skip_bad: o.SkipBad = False,
    json: o.Json = False,
) -> None:
    """Train MODEL anew from its stored images and any DATA, as on another backbone."""
    given |= {"method": method}
    o.must_exist(*data or [])
    update = twf.rebuild(model, *data or [], skip_bad=skip_bad, progress=Bars(), **given)
    built = "Rebuilt on {backbone} at {image_size} px".format(**twf.info(model)["settings"])
    score = f"; {percent(update.new.after)} of {update.new.images} held-back images are right" if update.new else ""
    message = f"{built} from {update.images} images in {update.seconds:.0f} s{score}. `twf rollback` undoes it."
    _done(model, message, json, update=dataclasses.asdict(update))


COMMANDS = (info, history, images, copy, rollback, forget, rename, rebuild)
