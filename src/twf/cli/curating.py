"""audit, sort and explain."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import twf
from twf.cli import options as o
from twf.cli.display import Bars, percent, print_json, print_table, say
from twf.data.sheets import write_manifest
from twf.errors import SettingsError

MOST_SHOWN = 30  # rows of a table; JSON has all


def print_findings(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int) -> None:
    if rows:
        rest = f" (the first {MOST_SHOWN}; --json gives all)" if len(rows) > MOST_SHOWN else ""
        say(f"\n{title}: {len(rows):,}{rest}")
        print_table(headings, rows[:MOST_SHOWN], text_columns)


def print_suspects(suspects: "Sequence[twf.Suspect]") -> None:
    rows = [(each.path, each.label, each.suggestion, percent(each.score)) for each in suspects]
    print_findings("Labels that look wrong", ["Image", "Label", "Looks like", "Chance"], rows, 3)


def audit(
    path: Annotated[Path, Argument(metavar="PATH", help="Labelled images as for learn, or a model's directory.")],
    backbone: o.Backbone = None,
    readout: o.OwnReadout = None,
    weights: o.Weights = None,
    image_size: o.ImageSize = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    settings: o.Set = None,
    json: o.Json = False,
) -> None:
    """Find wrong labels, near-duplicates, images that fit no class, and classes that look like one."""
    given = o.assignments(settings, readout=readout, image_size=image_size)
    o.must_exist(path, weights)
    given |= {"backbone": backbone, "weights": weights, "device": device, "precision": precision}
    found = twf.audit(path, progress=Bars(), **given)
    if json:
        return print_json(dataclasses.asdict(found))
    say(f"Looked at {found.images:,} images.")
    print_suspects(found.suspects)
    twins = [(each.first, each.second, percent(each.confusion)) for each in found.twins]
    print_findings("Classes that look like one", ["Class", "Class", "Confused"], twins, 2)
    strays = [(each.path, each.label, f"{each.score:.1f}") for each in found.strays]
    print_findings("Images that fit no class", ["Image", "Label", "Oddness"], strays, 2)
    groups = [
        ["\n".join(dict.fromkeys(column)) for column in (each.paths, each.labels, each.splits)]
        for each in found.duplicates
    ]
    print_findings("Groups of near-duplicates", ["Images", "Labels", "Splits"], groups, 3)
    print_findings("Unreadable", ["Image", "Reason"], list(found.unreadable.items()), 2)
    if not (found.suspects or twins or strays or groups or found.unreadable):
        say("Nothing looks wrong.")


def sort(
    model: o.ModelDirectory,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders or zips of them.")],
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write a manifest to type names into.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE.csv, with any names typed into it.")] = False,
    backbone: o.OwnBackbone = None,
    readout: o.OwnReadout = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    json: o.Json = False,
) -> None:
    """Give photos their known class, and put the rest into groups. Exits with 1 if any cannot be read."""
    if out is not None and out.suffix.lower() != ".csv":
        raise SettingsError(f"`out` must be a .csv file, not {out}")
    if out is not None and out.expanduser().exists() and not overwrite:
        raise SettingsError(f"{out} exists, and may hold names that someone typed; to replace it, give --overwrite")
    o.must_exist(*paths)
    arguments = {"backbone": backbone, "readout": readout, "device": device, "precision": precision}
    rows = twf.sort(twf.load(model, predict_only=True, progress=(progress := Bars()), **arguments), paths)
    if out is not None:  # groups first, then the photos like no other, then the classes with their doubtful ones first
        order = sorted(rows, key=lambda row: (row.label or "", not row.group, row.group or 0, row.probability or 0))
        write_manifest(out, map(vars, order))
    if json:
        for row in rows:
            print_json({key: value for key, value in vars(row).items() if key != "error" or value})
    else:
        _show_sorted(rows, out)
    if unreadable := [row for row in rows if row.error]:
        for row in unreadable:
            progress.note(f"cannot read {row.path}: {row.error}")
        raise Exit(1)


def _show_sorted(rows: "list[twf.Sorted]", out: Path | None) -> None:
    known, groups = Counter(row.label for row in rows if row.label), dict[int, list[twf.Sorted]]()
    for row in rows:
        if row.group:
            groups.setdefault(row.group, []).append(row)
    grouped = sum(map(len, groups.values()))
    loose = sum(not (row.label or row.group or row.error) for row in rows)
    say(f"{known.total():,} photos of known classes, {grouped:,} in new groups, {loose:,} like no other.")
    print_findings("Known classes", ["Class", "Photos"], known.most_common(), 1)
    listing = [
        (
            f"group-{number:0{len(str(len(groups)))}}",
            members[0].path,
            Counter(row.suggestion for row in members).most_common(1)[0][0],
            len(members),
        )
        for number, members in sorted(groups.items())
    ]
    print_findings("New groups", ["Group", "For example", "Nearest class", "Photos"], listing, 3)
    if out is not None:
        say(f"\nWrote {out}. Type a name into the label column of one row of each group, then give it to twf learn.")


def explain(
    model: o.ModelDirectory,
    image: Annotated[Path, Argument(metavar="IMAGE")],
    out: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the heatmap and the neighbours.")] = None,
    neighbours: Annotated[int, Option(metavar="K", min=0, max=100, help="How many stored photos to show.")] = 6,
    backbone: o.OwnBackbone = None,
    readout: o.OwnReadout = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    json: o.Json = False,
) -> None:
    """Show the answer for an image, the stored photos nearest to it, and where the evidence lies."""
    o.must_exist(image)
    if out is not None and out.suffix.lower() != ".png":
        raise SettingsError(f"`out` must be a .png file, not {out}")
    if out is not None and out.expanduser().exists() and out.expanduser().samefile(image.expanduser()):
        raise SettingsError(f"`out` would replace the image {image}")
    learner = twf.load(model, backbone=backbone, readout=readout, device=device, precision=precision, progress=Bars())
    found = twf.explain(learner, image, neighbours=neighbours)
    if out is not None:
        found.save(out)
    if json:
        return print_json(found.summary())
    others = ", ".join(f"{label} {percent(chance)}" for label, chance in list(found.top.items())[1:])
    say(f"{found.label}: {percent(found.probability)}" + (f" (then {others})" if others else ""))
    say(f"Novelty {found.novelty:.2f}" + (", which is unfamiliar" if found.novelty > learner.max_novelty else ""))
    rows = [(each.path, each.label, f"{each.similarity:.2f}") for each in found.neighbours]
    print_findings("Nearest stored photos", ["Source", "Label", "Similarity"], rows, 2)
    if out is not None:
        say(f"\nWrote {out}")


COMMANDS = (audit, sort, explain)
