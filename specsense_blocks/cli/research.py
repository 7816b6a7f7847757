"""`train` and `evaluate`."""

import contextlib
import importlib.util
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.progress import Progress
from specsense_training.recipe import Recipe, load_recipe, shipped

from specsense_blocks.cli import display
from specsense_blocks.config import SensorConfig
from specsense_blocks.detectors.card import describe_card, load_model
from specsense_blocks.detectors.registry import shipped_models
from specsense_blocks.errors import InputError, SpecsenseError
from specsense_blocks.kinds.model import KindsModel
from specsense_blocks.outputs.destinations import CARD, MODEL, check_destinations, writing
from specsense_blocks.sources.opening import open_stream
from specsense_blocks.sources.options import SourceOptions


def _require(*modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise InputError(
            "this needs the training tools: install specsense with its `train` extra, as in pip install '.[train]'"
        )


def _recipes(sources: list[str], output: Path | None, own: dict[str, Any], changes: dict[str, Any]) -> list[Recipe]:
    names = list(shipped_models()) if sources == ["shipped"] else sources
    own = {key: value for key, value in own.items() if value is not None}
    if all(name.endswith(".toml") or not (Path(name).suffix or Path(name).exists()) for name in names):
        if own:
            raise InputError(
                "--noise, --snr-db, --until, --rate and --format go with recordings: put them in the recipe"
            )
        return [load_recipe(name, changes) for name in names]
    named = {"name": output.stem} if output and output.suffix == ".onnx" else {}
    return [load_recipe("own-signals", changes | named | {"recordings": {"files": names} | own})]


def run_train(
    sources: list[str], output: Path | None, own: dict[str, Any], examples: int | None, seed: int | None, force: bool
) -> None:
    changes = ({} if seed is None else {"seed": seed}) | (
        {} if examples is None else {"training": {"examples": examples}}
    )
    recipes = _recipes(sources, output, own, changes)
    if output and not output.is_dir() and (output.suffix != ".onnx" or len(recipes) > 1):
        raise InputError(f"{output} is neither a folder nor one model's .onnx file: make the folder first")
    paths = [
        output if output and not output.is_dir() else (output or Path()) / f"{recipe.name}.onnx" for recipe in recipes
    ]
    cards = [(path.with_suffix(".card.md"), CARD) for path in paths]
    check_destinations([*((path, MODEL) for path in paths), *cards], force=force)
    _require("tensorflow", "keras", "onnx")
    from specsense_training.pipeline import train

    for recipe, path in zip(recipes, paths, strict=True):
        checkpoints = path.with_suffix(".checkpoints")
        checkpoints.mkdir(exist_ok=True)
        with _progress(recipe.name) as show, writing(path) as draft:
            draft.write_bytes(train(recipe, checkpoints, show))
        shutil.rmtree(checkpoints)
        card = load_model(path)[1]
        with writing(path.with_suffix(".card.md")) as draft:
            draft.write_text(describe_card(card), "utf-8")
        print(
            f"wrote {path}: at a requested Pfa of 0.01, it gave {card.results['pfa']:.4f}"
            f" and found {card.results['pd']:.1%} of new examples"
        )


def run_train_kinds(
    recordings: list[str], output: Path | None, own: dict[str, Any], examples: int | None, seed: int | None, force: bool
) -> None:
    if any(value is not None for value in own.values()):
        raise InputError("`train kinds` takes all it needs from SigMF metadata: give only -o, --examples and --seed")
    path = output / "kinds.onnx" if output and output.is_dir() else output or Path("kinds.onnx")
    if path.suffix != ".onnx" or min(examples or 1, seed or 0) < 0:
        raise InputError("name the model like -o mine.onnx, and give --examples and --seed no negative number")
    check_destinations([(path, MODEL)], force=force)
    _require("tensorflow", "keras", "onnx")
    from specsense_training.kinds.own import train_own
    from specsense_training.kinds.pipeline import train_shipped

    with _progress("kinds") as show, writing(path) as draft:
        arguments = seed or 0, examples, show
        draft.write_bytes(train_own(recordings, *arguments) if recordings else train_shipped(*arguments))
    card = KindsModel(path).card
    print(*map(display.printable, (f"{card.description}.", f"wrote {path}, {card.summary}")), sep="\n")


@contextlib.contextmanager
def _progress(name: str) -> Iterator[Callable[[str, float], None]]:
    console = display.console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(name, total=1)

        def show(stage: str, share: float) -> None:
            progress.update(task, description=f"{name}: {stage}", completed=share)
            if not console.is_terminal:
                console.print(f"{name}: {stage}, {share:.0%}")

        yield show


def run_evaluate(subjects: list[str], folder: Path, quick: bool, sensor: dict[str, Any], force: bool) -> None:
    from specsense_training.evaluation import rates, results
    from specsense_training.evaluation.experiment import load_experiment

    known, console = shipped("experiments"), display.console()
    if not subjects:
        console.print(display.table(("Experiment", ""), ([name, load_experiment(name).title] for name in known)))
        return
    if (
        len(subjects) == 1
        and subjects[0] not in (*known, "all")
        and not subjects[0].endswith(".toml")
        and ("." in subjects[0] or ":" in subjects[0])
    ):
        from specsense_training.evaluation.on_source import evaluate_source

        config = SensorConfig.of(**sensor)
        with open_stream(subjects[0], config, SourceOptions()) as stream:
            for experiment, rows in evaluate_source(stream, config):
                results.save(experiment, rows, folder, force)
                print(f"wrote {folder / experiment.name}.csv and .png")
        return
    if any(value is not None for value in sensor.values()):
        raise InputError("an experiment fixes its own detectors and settings: copy its TOML file to change them")
    experiments = [load_experiment(name) for name in (known if subjects == ["all"] else subjects)]
    _require("tensorflow", "keras", "onnx")
    from specsense_training.evaluation import engine

    for experiment in experiments:
        results.check(experiment, folder, force)
    for experiment in experiments:
        rows = engine.run(experiment, folder / "models", quick, display.console(stderr=True).print)
        results.save(experiment, rows, folder, force)
        print(f"wrote {folder / experiment.name}.csv and .png")
        if target := experiment.target:
            labels = [curve["label"] for curve in experiment.curves]
            cells = (
                [title, *(rates.describe_reach(panel.get(label, []), target) for label in labels)]
                for title, panel in results.curves(rows).items()
            )
            console.print(display.table((f"{experiment.x_label} to detect {target:.0%}", *labels), cells, range(1, 99)))
        if leaks := engine.beats_bound(experiment, rows):
            raise SpecsenseError(
                f"{leaks[0].curve} beats its bound at {leaks[0].x:g} in {leaks[0].panel}: something leaks"
            )
