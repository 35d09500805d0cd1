"""`mattekit train` and `mattekit export`. PyTorch is imported only once one of them runs."""

import runpy
from pathlib import Path
from typing import Annotated, Any

import typer

from mattekit.cli.assignments import parse_assignments
from mattekit.cli.common import Assignments, Overwrite, define_directory_option, escape_text
from mattekit.core.files import ProtectedInputs
from mattekit.core.progress import ProgressBar
from mattekit.core.validation import require
from mattekit.training import api
from mattekit.training.arguments import guard_pytorch_use

Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        help="Run this file first, so that it can register your own network. May be repeated.",
    ),
]


def _run_plugins(plugins: list[Path] | None) -> None:
    """Runs each Python file in `plugins`."""
    for path in plugins or []:
        require(path.is_file(), f"{path}: no such file")
        runpy.run_path(str(path))


def run_train(
    recipe: Annotated[str, typer.Argument(help="A built-in recipe's name, or a TOML file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RUN", help="Resumes if this run exists.")
    ],
    data: Annotated[
        list[Path] | None, define_directory_option("Labelled photos. May be repeated.")
    ] = None,
    images: Annotated[
        Path | None, define_directory_option("Photos whose mattes are in --labels.")
    ] = None,
    labels: Annotated[
        Path | None, define_directory_option("The mattes or masks of --images.")
    ] = None,
    foregrounds: Annotated[
        list[Path] | None, define_directory_option("Foregrounds to compose. May be repeated.")
    ] = None,
    backgrounds: Annotated[
        Path | None, define_directory_option("Photos with nobody in them.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The budget, in steps.")] = None,
    minutes: Annotated[float | None, typer.Option(help="The budget, in minutes.")] = None,
    start: Annotated[
        str | None, typer.Option(metavar="RUN", help="Start from this run or bundled model.")
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(metavar="RUN", help="Also distil from this run.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The random seed.")] = None,
    device: Annotated[str | None, typer.Option(metavar="auto|cpu|cuda|mps")] = None,
    assignments: Assignments = None,
    plugins: Plugins = None,
) -> None:
    """Train a network. The run ends with a model.onnx that cutout can use."""
    options: dict[str, Any] = dict(locals())  # named as the parameters of `api.train`
    _run_plugins(options.pop("plugins"))
    options["overrides"] = parse_assignments(options.pop("assignments"))
    with ProgressBar("Training") as bar:
        result = api.train(**options, on_progress=bar.update)
    if result:
        mad = result.validation_mad
        validation_text = "" if mad is None else f", validation MAD {mad:.4f}"
        print(f"{escape_text(result.model)}: {result.steps} steps{validation_text}")


def run_export(
    run: Annotated[str, typer.Argument(help="A run, a .safetensors file or a bundled model.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx")],
    size: Annotated[
        int | None, typer.Option(metavar="N", help="The working size: about N×N pixels.")
    ] = None,
    half: Annotated[
        bool, typer.Option("--half", help="Store the weights in 16 bits, at half the size.")
    ] = False,
    int8: Annotated[
        bool,
        typer.Option("--int8", help="As --half, with large linear layers in 8 bits. ONNX only."),
    ] = False,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Write a trained network as one self-describing file: ONNX, or safetensors by its suffix."""
    _run_plugins(plugins)
    inputs = [Path(run, name) for name in ("", "model.safetensors", "checkpoint.safetensors")]
    ProtectedInputs(inputs).check_output(output, overwrite)
    with guard_pytorch_use("export"):
        from mattekit.training.export import export_model

        export_model(run, output, size, 8 if int8 else 16 if half else 32)
    print(escape_text(output))
