"""`mattekit study`. PyTorch is imported only once it runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mattekit.cli.assignments import parse_assignments
from mattekit.cli.common import Assignments, define_directory_option, print_warning
from mattekit.core.extras import require_extra
from mattekit.core.progress import ProgressBar
from mattekit.training.arguments import merge_overrides


def start_study(
    name: Annotated[
        str,
        typer.Argument(
            help="styles, operators, pipeline, order, pool, portrait-networks, distillation, "
            "norms, adaption or teacher-parts."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Resumes if this study exists.")
    ],
    foregrounds: Annotated[
        list[Path] | None, define_directory_option("For the composition studies. May be repeated.")
    ] = None,
    data: Annotated[
        list[Path] | None,
        define_directory_option("Labelled photos, for the others. May be repeated."),
    ] = None,
    backgrounds: Annotated[
        Path | None, define_directory_option("Photos without a subject.")
    ] = None,
    unlabelled: Annotated[
        Path | None,
        typer.Option("--unlabelled", "--unlabeled", metavar="DIR", help="The photos to adapt on."),
    ] = None,
    test: Annotated[
        list[Path] | None, define_directory_option("A labelled set to score on. May be repeated.")
    ] = None,
    test_backgrounds: Annotated[
        Path | None, define_directory_option("For the test foregrounds. Default: synthetic ones.")
    ] = None,
    scale: Annotated[str, typer.Option(metavar="small|paper")] = "small",
    seeds: Annotated[int, typer.Option(help="Runs of each row.")] = 3,
    network: Annotated[
        list[str] | None, typer.Option(help="Instead of the study's own. May be repeated.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="ROW", help="Run this row only. May be repeated.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="For each run.")] = None,
    device: Annotated[str | None, typer.Option(metavar="auto|cpu|cuda|mps")] = None,
    assignments: Assignments = None,
) -> None:
    """Run one of the papers' comparisons on your data. It ends with a table and a plot."""
    require_extra("train", "study")
    from mattekit.studies.plan import StudyRequest
    from mattekit.studies.runner import run_study

    options: dict[str, Any] = {"budget.steps": steps, "machine.device": device}
    request = StudyRequest(
        name=name,
        output=output,
        scale=scale,  # type: ignore[arg-type]
        seeds=seeds,
        networks=network or (),
        only=only or (),
        data=data or (),
        foregrounds=foregrounds or (),
        backgrounds=backgrounds,
        unlabelled=unlabelled,
        tests=test or (),
        test_backgrounds=test_backgrounds,
        overrides=merge_overrides(parse_assignments(assignments), options),
    )
    with ProgressBar("Training") as bar:
        table = run_study(request, print_warning, bar.update)
    print(table, end="")
