"""`mattekit adapt`. PyTorch is imported only once it runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mattekit.adaptation.api import adapt
from mattekit.cli.assignments import parse_assignments
from mattekit.cli.common import (
    Assignments,
    OutputRange,
    Subject,
    TeacherInput,
    TeacherSize,
    escape_text,
    print_error,
)
from mattekit.core.progress import ProgressBar


def run_adapt(
    photos: Annotated[
        Path,
        typer.Argument(help="A directory of photos or videos, or one video. They need no labels."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RUN", help="Resumes if this run exists.")
    ],
    minutes: Annotated[
        float, typer.Option(help="For the whole job, the teacher's pass included.")
    ] = 10,
    model: Annotated[
        str, typer.Option(metavar="NAME|RUN", help="The student to start from.")
    ] = "student",
    teacher: Annotated[
        str,
        typer.Option(
            metavar="NAME|PATH", help="A bundled model, a run or any image-to-matte ONNX file."
        ),
    ] = "teacher",
    teacher_input: TeacherInput = None,
    teacher_output: OutputRange = "probability",
    teacher_size: TeacherSize = None,
    subject: Subject = "people",
    check: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Validate on these labelled photos."),
    ] = None,
    auxiliary: Annotated[bool, typer.Option(help="Learn from the teacher.")] = True,
    self_adjusting: Annotated[
        bool, typer.Option(help="Have the student's early outputs follow its matte.")
    ] = True,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Default: adapt, or adapt-any for any subject. adapt-paper is the paper's method.",
        ),
    ] = None,
    backgrounds: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Photos without a subject. Default: crops of yours."),
    ] = None,
    seed: int | None = None,
    device: Annotated[str | None, typer.Option(metavar="auto|cpu|cuda|mps")] = None,
    assignments: Assignments = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Restart, reusing the cached pseudo-labels.")
    ] = False,
) -> None:
    """Improve a model on your own photos. It is kept only if it scores better."""
    options: dict[str, Any] = dict(locals())  # named as the parameters of `adapt`
    options["overrides"] = parse_assignments(options.pop("assignments"))
    with ProgressBar("Adapting") as bar:
        result = adapt(**options, on_error=print_error, on_progress=bar.update)
    print(f"{escape_text(result.model)}: {result.summary}")
    print(f"{escape_text(result.report)}: before and after")
    raise typer.Exit(int(bool(result.errors)))
