"""A whole benchmark: methods × settings × orders × seeds, shared among processes and gathered in one results.json."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from twf.bench.corpus import Corpus, listed_parts
from twf.bench.feature_cache import FeatureCache
from twf.bench.orders import OrderSpec
from twf.bench.protocols import Protocol, Tasks
from twf.bench.run import RESULT, Run
from twf.bench.scenarios import Scenario, find_scenario
from twf.data.decode import View
from twf.data.sizes import has_small_images
from twf.errors import DataError, SettingsError, TrainingError
from twf.learner import Learner
from twf.methods import METHODS, MethodSpec
from twf.methods.defaults import DEFAULT_METHOD
from twf.nn.backbones import weights_digest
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
    tasks: Tasks | None = None,
    scenario: str | None = None,
    seeds: int = 1,
    order: OrderSpec | None = None,
    domains: bool = False,
    test: Any = None,
    shots: int | None = None,
    blurry: str | Sequence[float] | None = None,
    update_size: int | None = None,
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

    A list of data sets, or with `domains` the subfolders of `data`, are the updates themselves.
    `options` are `Learner`'s. `grid` maps settings to the values to try; `er.lr` applies to one method only.
    Runs that `out` already holds are not repeated, and an interrupted one resumes.
    If any run fails in training, the others finish before that is raised.
    """
    out, grid = Path(out).expanduser(), dict(grid or {})
    methods = [methods] if isinstance(methods, str | type) else list(methods)
    options = {key: value for key, value in options.items() if value is not None}
    preset = None if scenario is None else find_scenario(scenario)
    parts = listed_parts(data, domains, needs_splits=not validation and test is None)
    if len(parts) > 1 and (preset or tasks is not None):
        raise SettingsError(f"each of the {len(parts)} folders is one update, so leave out `tasks` and `scenario`")
    if preset:
        parts = {preset.data_set: partial(preset.read, data)}
        tasks, order = preset.tasks if tasks is None else tasks, preset.order if order is None else order
    if tasks is None and len(parts) == 1:
        raise SettingsError("give `tasks`, `scenario` or `domains`, or a folder for each update")
    order = ("label" if tasks is None else "1" if blurry else "sorted") if order is None else order
    protocol = Protocol(tasks, order, shots, blurry, update_size)
    if validation and test is not None:
        raise SettingsError("`validation=True` never reads test images, so leave out `test`")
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
    small = cache(lambda: has_small_images(next(iter(parts.values()))("train").rereadable()))
    checked = [Learner(**each).recipe(small) for each in plans]  # before any long work

    corpus, digest_of = Corpus(parts, test, validation, per_class, skip_bad, progress), cache(weights_digest)
    varied = {key.rpartition(".")[2] for key, values in grid.items() if len(values) > 1}
    shared = {"scenario": preset and preset.name, "validation": validation, "drift": drift, "per_class": per_class}
    runs: dict[str, Run] = {}
    for each, recipe in zip(plans, checked, strict=True):
        settings, overrides = recipe.settings, _overrides(preset, each, recipe.values) if preset else []
        contents, tried = corpus.contents(View.of(settings)), [f"{key}={each[key]}" for key in each if key in varied]
        for seed in range(settings.seed, settings.seed + seeds):
            for arranged in (orders := protocol.orders(contents, seed)):
                stream = protocol.stream(contents, arranged)
                complete = {**each, "image_size": settings.image_size, "seed": seed, "holdout": 0}
                if preset:
                    complete = preset.completed(complete, stream, data, per_class, pretrain_epochs, progress, ranks)
                weights = complete.get("weights") and digest_of(Path(complete["weights"]).expanduser())
                facts = {"weights": weights, **shared, "overrides": overrides, **protocol.facts(contents, arranged)}
                label = [settings.method, *tried, *[f"order={arranged.name}"] * (len(orders) > 1), f"seed={seed}"]
                run = Run(" ".join(label), complete, facts, stream, out)
                runs[run.name] = run

    pending = ranks.collect([name for name, run in runs.items() if ranks.leads and not run.finished])
    failures = []
    caches: dict[str, FeatureCache] = {}
    for name in pending[ranks.rank :: ranks.size]:
        try:
            runs[name].execute(progress, caches)
        except (TrainingError, DataError) as error:  # one that diverges, or refuses a task, must not hold up the rest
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


def _overrides(scenario: Scenario, plan: dict[str, Any], values: dict[str, Any]) -> list[str]:
    """The settings in which a plan departs from its preset."""
    preset = {**LEVEL, **scenario.settings(METHODS.name(plan["method"]))}
    usual = first_recipe(plan["method"], preset.pop("backbone"), False, preset).values
    changed = [key for key in plan.keys() & values.keys() - {"seed"} if values[key] != usual.get(key)]
    return sorted(changed + ["weights"] * ("weights" in plan))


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
