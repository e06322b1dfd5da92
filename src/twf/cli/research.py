"""demo, bench, report and pretrain."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import twf
from twf.cli import options as o
from twf.cli.display import Bars, print_json, print_table, progress_for, say
from twf.cli.server import Port, need_server, run_server
from twf.errors import SettingsError


def demo(
    serve: Annotated[bool, Option("--serve", help="Instead, open the page on a model with photos to sort.")] = False,
    port: Port = 8000,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Learn Fashion-MNIST in five instalments, with and without forgetting."""
    if serve:
        return _serve_demo(port, device, json)
    from twf.demo import CREDIT, run_demo

    runs = run_demo(device=device, progress=Bars())
    if json:
        return print_json(runs)
    columns = [run["class_il"]["matrix"][-1] for run in runs]
    rows = [
        [", ".join(task), *(f"{share:.0f}%" for share in shares)]
        for task, *shares in zip(runs[0]["config"]["tasks"], *columns, strict=True)
    ]
    say("Accuracy on unseen images after the last of five updates:\n")
    print_table(
        ["Classes, in the order learned", *(run["method"] for run in runs)],
        [*rows, ["all ten", *(f"{run['class_il']['faa']:.0f}%" for run in runs)]],
    )
    say(f"\n{CREDIT}")


def _serve_demo(port: int, device: str, json: bool) -> None:
    need_server()
    from twf.demo import CREDIT, playground

    with playground(device=device, progress=(bars := Bars())) as (model, inbox):
        bars.note(f"{CREDIT}\nNothing that you do here is kept.")
        run_server(model, json, port=port, inbox=inbox, device=device)


def bench(
    out: Annotated[Path, Option(metavar="DIR", help="Results go here; finished runs are not repeated.")],
    data: Annotated[
        list[Path] | None, Argument(metavar="[DATA...]", help="Data with train/ and test/; several are the updates.")
    ] = None,
    tasks: Annotated[
        str | None, Option(metavar="N|N,N,...|M+N", help="How many tasks; their sizes; or M classes, then N at a time.")
    ] = None,
    method: Annotated[str, Option(metavar="M[,M...]", help="Methods to compare.")] = "twf-plus",
    seeds: Annotated[int, Option(metavar="N", min=1, help="Repeat with this many training seeds.")] = 1,
    scenario: Annotated[
        str | None,
        Option(metavar="NAME", help="a, a-short, b, c, d, vit-cifar100, vit-imagenet-r or vit-cub; needs --data."),
    ] = None,
    data_sets: Annotated[Path | None, Option("--data", metavar="DIR", help="Where a scenario's data sets are.")] = None,
    order: Annotated[
        list[str] | None,
        Option("--order", metavar="ORDER", help="sorted, shuffled, NAME,NAME,... or numbers such as 1993,1996."),
    ] = None,
    domains: Annotated[bool, Option("--domains", help="Each subfolder of DATA is an update.")] = False,
    test: Annotated[Path | None, Option(metavar="DATA", help="Score on this, in place of DATA's test/.")] = None,
    shots: Annotated[int | None, Option(metavar="N", min=1, help="After the first task, N images a class.")] = None,
    blurry: Annotated[
        str | None, Option(metavar="N/M", help="N% of classes stay in one task; M% of the others' images move.")
    ] = None,
    update_size: Annotated[int | None, Option(metavar="N", min=1, help="Cut a blurry stream every N images.")] = None,
    validation: Annotated[bool, Option("--validation", help="Score on a fifth of train, never reading test.")] = False,
    drift: Annotated[bool, Option("--drift", help="Record how far the pretrained features move.")] = False,
    per_class: Annotated[int | None, Option(metavar="N", min=1, help="Use only N images of each class.")] = None,
    pretrain_epochs: Annotated[int | None, Option(metavar="N", min=1, help="Shorten a scenario's pretraining.")] = None,
    backbone: o.Backbone = None,
    readout: o.Readout = None,
    weights: o.Weights = None,
    image_size: o.ImageSize = None,
    memory: o.MemorySize = None,
    effort: o.Effort = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="[M.]KEY=V[,V...]", help="A setting, or values to try.")
    ] = None,
    skip_bad: o.SkipBad = False,
    json: o.Json = False,
) -> None:
    """Compare methods on a stream of tasks."""
    paths = [data_sets] if data_sets else data
    if not paths or (data and data_sets):
        raise SettingsError("give DATA, or --scenario with --data DIR")
    if tasks is None and scenario is None and not domains and len(paths) == 1:
        raise SettingsError("give --tasks, --scenario or --domains, or a folder for each update")
    o.must_exist(weights, test, *([] if scenario else paths))
    sizes = {"image_size": image_size, "memory": memory, "epochs": epochs, "batch_size": batch_size}
    given = o.assignments(settings, readout=readout, effort=effort, seed=seed, **sizes)

    from twf.runtime.ranks import joined

    with joined(device, patience=timedelta(days=7)) as ranks:  # one rank may wait for another's whole run
        runs = twf.benchmark(
            paths if len(paths) > 1 else paths[0],
            out,
            _listed(method),
            tasks=tasks,
            scenario=scenario,
            seeds=seeds,
            order=[_listed(each) for each in order] if order else None,
            domains=domains,
            test=test,
            shots=shots,
            blurry=blurry,
            update_size=update_size,
            validation=validation,
            drift=drift,
            grid={key: _listed(str(values)) for key, values in given.items()},
            per_class=per_class,
            pretrain_epochs=pretrain_epochs,
            skip_bad=skip_bad,
            progress=progress_for(ranks.leads),
            ranks=ranks,
            backbone=backbone,
            weights=weights,
            device=device,
            precision=precision,
        )
        if ranks.leads:
            _show_runs(runs, json)


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _show_runs(runs: list[dict[str, Any]], json: bool) -> None:
    from twf.report.groups import group_runs
    from twf.report.tables import summary_table

    if json:
        return print_json(runs)
    table = summary_table(group_runs(runs))
    print_table(table.headings, table.rows)
    say("\n".join(["", *table.notes]))


def report(directory: Annotated[Path, Argument(metavar="DIR", help="A bench's --out.")], json: o.Json = False) -> None:
    """Turn a benchmark's results into one page, and Markdown, LaTeX and CSV tables."""
    from twf.report.benchmark import write_report

    files = [str(file) for file in write_report(directory)]
    if json:
        return print_json({"files": files})
    say("\n".join(f"Wrote {file}" for file in files))


def pretrain(
    data: o.Data,
    out: Annotated[Path, Option(metavar="FILE.safetensors", help="The file for --weights.")],
    backbone: Annotated[
        str, Option(metavar="NAME", help="A timm name, cifar-resnet18, or module:function.")
    ] = "cifar-resnet18",
    weights: o.Weights = None,
    image_size: o.ImageSize = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    settings: o.Set = None,
    skip_bad: o.SkipBad = False,
    json: o.Json = False,
) -> None:
    """Train a backbone from scratch on DATA."""
    given = o.assignments(settings, image_size=image_size, epochs=epochs, batch_size=batch_size, seed=seed)
    o.must_exist(data, weights)

    from twf.runtime.ranks import joined

    with joined(device) as ranks:
        given |= {"device": device, "precision": precision, "progress": progress_for(ranks.leads), "ranks": ranks}
        classes = len(twf.pretrain(data, out, backbone, weights, skip_bad=skip_bad, **given).classes)
        if ranks.leads and json:
            print_json({"path": str(out), "backbone": backbone, "classes": classes})
        elif ranks.leads:
            say(f"Wrote {out}: {backbone} trained on {classes} classes")


COMMANDS = (demo, bench, report, pretrain)
