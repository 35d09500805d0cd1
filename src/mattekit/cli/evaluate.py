"""`mattekit eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mattekit.cli import common
from mattekit.core.progress import ProgressBar
from mattekit.core.streams import write_stdout
from mattekit.evaluation.api import MAX_SIZE, evaluate
from mattekit.evaluation.metrics import Protocol

_COMMAND_ONLY = ("directories", "models", "as_json")


def run_eval(
    directories: Annotated[
        list[Path],
        typer.Argument(
            metavar="[PRED]... TRUTH",
            help="Directories of predicted mattes, then a labelled set or true mattes.",
        ),
    ],
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="Run this model, or this level of the bundled ones. May be repeated.",
        ),
    ] = None,
    trimaps: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Adds SAD-FG, SAD-BG and SAD-T. Default: the set's own."),
    ] = None,
    protocol: Annotated[
        Protocol | None,
        typer.Option(
            help="Score the whole image, or the trimap's unknown region. "
            "Default: unknown if a model takes a trimap."
        ),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=MAX_SIZE, help="Score at N×N, as ASSN does."),
    ] = None,
    quality: Annotated[
        str, typer.Option(metavar="fast|balanced|best", help="At fast, no refiner follows a model.")
    ] = "fast",
    subject: common.PhotoSubject = "auto",
    device: common.Device = "cpu",
    model_input: common.ModelInput = None,
    model_output: common.OutputRange = "probability",
    model_size: common.ModelSize = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with error maps.")
    ] = None,
    as_json: common.Json = False,
    overwrite: common.Overwrite = False,
) -> None:
    """Score models or predicted mattes against true ones, and compare them."""
    options = {name: value for name, value in locals().items() if name not in _COMMAND_ONLY}
    with ProgressBar("Scoring") as bar:
        result = evaluate(
            directories[-1],
            models=models or (),
            predictions=directories[:-1],
            on_progress=lambda fraction, name: bar.update(fraction, common.escape_text(name)),
            **options,
        )
    if as_json:
        write_stdout(json.dumps(result.to_json(), indent=1) + "\n")
    else:
        write_stdout("".join(f"{common.escape_text(line)}\n" for line in result.format_lines()))
