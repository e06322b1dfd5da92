"""A whole benchmark: methods × settings × seeds, shared among processes and gathered in one results.json."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from twf.bench.run import RESULT, Run
from twf.bench.scenarios import find_scenario
from twf.bench.stream import Corpus
from twf.data.decode import View
from twf.data.read import read_labelled
from twf.data.source import Source, Split
from twf.errors import DataError, SettingsError, TrainingError
from twf.learner import Learner
from twf.methods import METHODS, MethodSpec
from twf.methods.defaults import DEFAULT_METHOD
from twf.runtime.files import StrPath, make_directory, write_atomically, writing
from twf.runtime.progress import SILENT, Progress
from twf.runtime.ranks import ALONE, Ranks
from twf.update.recipe import first_recipe

RESULTS = "results.json"
LEVEL = {"memory": 500, "fix_images": 0}  # whatever a method's own defaults, unless they are given


def benchmark(
    data: Any,
    out: StrPath,
    methods: MethodSpec | Sequence[MethodSpec] = DEFAULT_METHOD,
    *,
    tasks: int | Sequence[int] | None = None,
    scenario: str | None = None,
    seeds: int = 1,
    order: str | Sequence[str] | None = None,
    validation: bool = False,
    drift: bool = False,
    grid: Mapping[str, Sequence[Any]] | None = None,
    per_class: int | None = None,
    pretrain_epochs: int | None = None,
    skip_bad: bool = False,
    progress: Progress = SILENT,
    ranks: Ranks = ALONE,
    **options: Any,
) -> list[dict[str, Any]]:
    """Run each method over `data`'s train and test splits, cut into `tasks`, and return the results.

    `options` are `Learner`'s. `grid` maps settings to the values to try; `er.lr` applies to one method only.
    Runs that `out` already holds are not repeated, and an interrupted one resumes.
    If any run fails in training, the others finish before that is raised.
    """
    out, grid = Path(out).expanduser(), dict(grid or {})
    methods = [methods] if isinstance(methods, str | type) else list(methods)
    options = {key: value for key, value in options.items() if value is not None}
    preset = None if scenario is None else find_scenario(scenario)
    tasks = preset.tasks if tasks is None and preset else tasks
    if tasks is None:
        raise SettingsError("give `tasks`, or `scenario`")
    if seeds < 1:
        raise SettingsError("seeds must be 1 or more")
    plans = [
        {**LEVEL, **(preset.settings(METHODS.name(method)) if preset else {}), **options, **chosen, "method": method}
        for method in methods
        for chosen in _grid_points(method, methods, grid, options.get("readout"))
    ]
    for method in map(METHODS.name, methods if preset else ()):
        origins = vars(find_scenario(str(scenario)).preset(method)).items()
        progress.note(f"{method} preset: " + "; ".join(f"{origin} {values}" for origin, values in origins if values))
    checked = [Learner(**each).recipe().settings for each in plans]  # before any long work

    def read(split: Split) -> Source:
        return preset.read(data, split) if preset else _read_split(data, split, validation)

    corpus = Corpus(read, tasks, order or ("label" if preset else "sorted"), validation, per_class, skip_bad, progress)
    varied = {key.rpartition(".")[2] for key, values in grid.items() if len(values) > 1}
    protocol = {"scenario": preset and preset.name, "validation": validation, "drift": drift, "per_class": per_class}
    runs: dict[str, Run] = {}
    for each, settings in zip(plans, checked, strict=True):
        for seed in range(settings.seed, settings.seed + seeds):
            stream = corpus.stream(View.of(settings), seed)
            complete = {**each, "seed": seed, "holdout": 0}
            if preset:
                complete = preset.completed(complete, stream, data, per_class, pretrain_epochs, progress, ranks)
            tried = [f"{key}={each[key]}" for key in each if key in varied]
            run = Run(" ".join([settings.method, *tried, f"seed={seed}"]), complete, protocol, stream, out)
            runs[run.name] = run

    pending = ranks.collect([name for name, run in runs.items() if ranks.leads and not run.finished])
    failures = []
    for name in pending[ranks.rank :: ranks.size]:
        try:
            runs[name].execute(progress)
        except TrainingError as error:  # a grid point that diverges must not hold up the rest
            failures.append(f"{runs[name].label}: {error}")
            progress.note(failures[-1])
        _gather_results(out)
    failures = ranks.collect(failures)
    if ranks.leads:
        _gather_results(out)
    ranks.wait()
    if failures:
        heading = f"{len(failures)} of {len(runs)} run(s) failed; any others are in {out / RESULTS}"
        raise TrainingError("\n  ".join([heading, *failures]))
    return [run.result() for run in runs.values()]


def _read_split(data: Any, split: Split, validation: bool) -> Source:
    source = read_labelled(data, split)
    if source.split is None and not validation:
        raise DataError("a benchmark needs data with train/ and test/ splits, or `validation=True`")
    return source


def _grid_points(
    method: MethodSpec, methods: list[MethodSpec], grid: dict[str, Sequence[Any]], readout: Any
) -> Iterator[dict[str, Any]]:
    """Each combination that applies to `method`. A method's own key outranks a plain one."""

    def applies(key: str, to: MethodSpec) -> bool:
        scope, _, setting = key.rpartition(".")
        if scope:
            return METHODS.name(scope) == METHODS.name(to)
        readouts = grid.get(f"{METHODS.name(to)}.readout", grid.get("readout", [readout]))
        return all(
            setting in first_recipe(to, None, False, {"readout": each} if each else {}).values for each in readouts
        )

    axes = {}
    for key in sorted(grid, key=lambda key: "." in key):
        # A key that no method takes goes to all, which refuse it with a hint.
        if applies(key, method) or not any(applies(key, other) for other in methods):
            axes[key if not applies(key, method) else key.rpartition(".")[2]] = grid[key]
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _gather_results(out: Path) -> None:
    with writing(out), FileLock(make_directory(out / "runs") / ".lock"):
        files = sorted(out.glob(f"runs/*/{RESULT}"), key=lambda file: file.stat().st_mtime_ns)
        runs = ",\n".join(json.dumps(json.loads(file.read_bytes())) for file in files)
        write_atomically(out / RESULTS, f"[\n{runs}\n]\n")
