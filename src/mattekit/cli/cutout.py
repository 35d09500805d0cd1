"""`mattekit cutout`."""

import atexit
import gc
import logging
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from mattekit.batch.api import cutout_files
from mattekit.batch.tasks import FileResult
from mattekit.cli import common
from mattekit.cli.common import escape_text, print_error, print_warning
from mattekit.core.errors import MattekitError
from mattekit.core.progress import LOGGER, ProgressBar
from mattekit.core.streams import write_stdout
from mattekit.matting.options import OPTION_SPECS

_SELECTION, _RESULT = "Choosing the subject", "The result"


def _define_option(name: str, panel: str = _RESULT) -> Any:
    spec = OPTION_SPECS[name]
    flag = f"--{spec.alias or name}".replace("_", "-")
    return typer.Option(flag, metavar=spec.metavar, help=spec.help, rich_help_panel=panel)


def run_cutout(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="IN", help="Photos, directories of them, videos, or - for a pipe."),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="An image or video file, a directory, or - for a pipe. Default: cutouts/.",
        ),
    ] = None,
    recursive: Annotated[
        bool, typer.Option("--recursive", "-r", help="Include subdirectories, and mirror the tree.")
    ] = False,
    review: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="List the results, the most uncertain first."),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Replace outdated results that were not edited.")
    ] = False,
    overwrite: common.Overwrite = False,
    jobs: common.Jobs = None,
    subject: common.PhotoSubject = "auto",
    box: Annotated[str | None, _define_option("box", _SELECTION)] = None,
    points: Annotated[list[str] | None, _define_option("points", _SELECTION)] = None,
    largest: Annotated[bool, _define_option("largest", _SELECTION)] = False,
    trimap: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|DIR",
            help="Black: remove. White: keep. Grey: predict.",
            rich_help_panel=_SELECTION,
        ),
    ] = None,
    format: Annotated[str | None, _define_option("format")] = None,
    only_mask: Annotated[bool, _define_option("only_mask")] = False,
    background: Annotated[str | None, _define_option("background")] = None,
    crop: Annotated[bool, _define_option("crop")] = False,
    canvas: Annotated[str | None, _define_option("canvas")] = None,
    margin: Annotated[str | None, _define_option("margin")] = None,
    centre: Annotated[bool, _define_option("centre")] = False,
    depth: Annotated[int | None, _define_option("depth")] = None,
    keep_metadata: Annotated[bool, _define_option("keep_metadata")] = False,
    quality: common.Quality = "balanced",
    model: common.ModelName = None,
    model_input: common.ModelInput = None,
    model_output: common.OutputRange = "probability",
    model_size: common.ModelSize = None,
    device: common.Device = "cpu",
) -> None:
    """Cut the people, or any main subject, out of photos and videos.

    A rerun into a directory adds what is missing, and replaces nothing unless you ask.
    """
    arguments, counts = locals(), Counter[str]()
    atexit.register(gc.freeze)  # collecting garbage at exit would add a tenth to one photo's time

    def report_result(result: FileResult) -> None:
        counts.update([result.status, "empty"] if result.is_empty else [result.status])
        if result.error:
            print_error(result.error)
        try:
            write_stdout("".join(f"{escape_text(path)}\n" for path in result.written))
        except MattekitError as error:  # the other files are still processed
            print_error(error)
            counts["failed"] += 1

    with ProgressBar("Cutting out") as bar:
        results = cutout_files(
            **arguments, on_result=report_result, on_warning=print_warning, on_progress=bar.update
        )
    is_batch = len(inputs) > 1 or os.path.isdir(inputs[0])
    needs_summary = counts["up to date"] or (is_batch and any(result.target for result in results))
    if needs_summary and LOGGER.isEnabledFor(logging.WARNING):
        statuses = ["new", "up to date", "failed"]
        statuses += [status for status in ("updated", "outdated", "empty") if counts[status]]
        print(", ".join(f"{counts[status]} {status}" for status in statuses), file=sys.stderr)
    raise typer.Exit(1 if counts["failed"] or counts["outdated"] else 0)
