"""`mattekit label`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mattekit.adaptation.api import label
from mattekit.cli.common import (
    Device,
    OutputRange,
    Subject,
    TeacherInput,
    TeacherSize,
    define_directory_option,
    escape_text,
    print_error,
    print_warning,
)
from mattekit.core.progress import ProgressBar

_OUTDATED_ADVICE = {
    "replaceable": "set `overwrite` to redo them",
    "protected": "they may have been corrected, so remove one from alpha/ to have it redone",
}


def run_label(
    photos: Annotated[Path, typer.Argument(help="A directory of photos, or one photo.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The label set.")],
    masks: Annotated[
        Path | None, define_directory_option("Rough masks of any subject, paired by stem.")
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|PATH",
            help="A bundled model, a run or any image-to-matte ONNX file. "
            "Default: teacher, or none with --masks.",
        ),
    ] = None,
    teacher_input: TeacherInput = None,
    teacher_output: OutputRange = "probability",
    teacher_size: TeacherSize = None,
    subject: Subject = "people",
    edge_model: Annotated[
        str, typer.Option(metavar="NAME|PATH", help="The model that refines the edges.")
    ] = "edges",
    device: Device = "cpu",
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            help="Redo labels whose photo, mask or models have changed. Corrected mattes are kept.",
        ),
    ] = False,
) -> None:
    """Make soft mattes and clean foregrounds to train on, ranked by uncertainty."""
    options: dict[str, Any] = dict(locals())  # named as the parameters of `label`
    with ProgressBar("Labelling") as bar:
        result = label(**options, on_error=print_error, on_progress=bar.update)
    for cause, count in result.outdated.items():
        advice = _OUTDATED_ADVICE[cause]
        print_warning(f"{output}: kept {count} mattes of other models or masks; {advice}")
    if result.uncertainty:
        authors = " or ".join(result.labelled_by)
        summary = f"{len(result.uncertainty)} mattes, model-labelled by {authors}"
        print(escape_text(f"{output}: {summary}; {result.review} shows the most uncertain"))
    raise typer.Exit(int(bool(result.errors)))
