"""`mattekit compose`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mattekit.cli.common import Overwrite, escape_text
from mattekit.core.progress import ProgressBar

_COMPOSITION_OPTIONS = (
    "style",
    "operator",
    "ordered",
    "synthetic",
    "realism",
    "augment",
    "composition_1k",
)


def run_compose(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR")],
    foregrounds: Annotated[
        Path | None, typer.Argument(help="Cut-outs, or images with their mattes.")
    ] = None,
    backgrounds: Annotated[Path | None, typer.Argument(help="A directory of photos.")] = None,
    style: Literal["dim", "gca", "triplet", "quadruplet"] = "quadruplet",
    operator: Literal["ncf", "rcf"] = "rcf",
    count: Annotated[int, typer.Option(min=1, max=10_000_000, help="The number of samples.")] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    size: Annotated[
        int | None, typer.Option(help="The side of a sample: 512, or 704 for scenes.")
    ] = None,
    ordered: Annotated[bool, typer.Option("--ordered", help="Keep groups together.")] = False,
    synthetic: Annotated[
        int, typer.Option(metavar="N", min=0, help="Add N synthetic foregrounds to the pool.")
    ] = 0,
    realism: Annotated[
        float,
        typer.Option(min=0, max=1, help="The probability of each of low light, blur, noise, JPEG."),
    ] = 0.0,
    augment: Annotated[bool, typer.Option(help="GCA's warps and colour jitter.")] = True,
    composition_1k: Annotated[
        bool,
        typer.Option(
            "--composition-1k",
            help="Instead, rebuild that test set from Adobe's Test_set and PASCAL VOC.",
        ),
    ] = False,
    scenes: Annotated[
        bool, typer.Option("--scenes", help="Instead, render product scenes with exact mattes.")
    ] = False,
    assets: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A TOML file of asset directories for --scenes."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compose foregrounds onto backgrounds, and write the samples with their mattes and trimaps."""
    if scenes:
        for option in context.command.params:
            if (
                option.name in _COMPOSITION_OPTIONS
                and context.params[option.name] != option.default
            ):
                raise typer.BadParameter(f"{option.opts[0]} does not apply to --scenes")
        _compose_scenes(output, foregrounds, backgrounds, assets, count, seed, size, overwrite)
        return
    if assets is not None:
        raise typer.BadParameter("--assets needs --scenes")
    if foregrounds is None or backgrounds is None:
        raise typer.BadParameter("FOREGROUNDS and BACKGROUNDS are required without --scenes")

    from mattekit.data import Augmentation, CompositionDataset
    from mattekit.data.composition1k import find_pairings, rebuild_composites
    from mattekit.data.image_files import find_images
    from mattekit.data.styles import compute_plan_statistics
    from mattekit.data.writing import list_composites, list_source_files, write_dataset

    settings: dict[str, Any] = {}
    if composition_1k:
        pairings = find_pairings(foregrounds, backgrounds)
        samples, count, summary = rebuild_composites(pairings), len(pairings), "Composition-1k"
        inputs = [file for pairing in pairings for file in pairing.files]
    else:
        settings = {
            "style": style,
            "operator": operator,
            "count": count,
            "size": 512 if size is None else size,
            "seed": seed,
            "shuffle": not ordered,
            "synthetic": synthetic,
        }
        photos = find_images(backgrounds, excluded=[output])
        augmentation = Augmentation(enabled=augment, realism=realism)
        dataset = CompositionDataset(foregrounds, photos, augment=augmentation, **settings)
        settings |= {"augment": augment, "realism": realism}
        inputs = list_source_files(dataset)
        samples, fractions = list_composites(dataset), compute_plan_statistics(dataset.get_plan())
        summary = (
            f"{style} style, {operator.upper()}\n"
            f"Combined samples                  {fractions.combined:7.1%}\n"
            f"Useless samples (the residue)     {fractions.useless:7.1%}\n"
            f"Positively correlated foregrounds {fractions.correlated:7.1%}\n"
            f"Combinations with their twin      {fractions.twinned:7.1%}"
        )
    with _show_progress("Composing", count) as report_progress:
        write_dataset(samples, output, inputs, settings, overwrite, report_progress)
    print(f"{escape_text(output)}: {count} samples, {summary}")


@contextmanager
def _show_progress(title: str, count: int) -> Iterator[Callable[[int], None]]:
    with ProgressBar(title) as bar:
        yield lambda done_count: bar.update(done_count / count, f"{done_count} of {count}")


def _compose_scenes(
    output: Path,
    foregrounds: Path | None,
    backgrounds: Path | None,
    assets_file: Path | None,
    count: int,
    seed: int,
    size: int | None,
    overwrite: bool,
) -> None:
    from mattekit.data.image_files import find_images
    from mattekit.data.layouts import find_labelled_images
    from mattekit.data.scenes import ForegroundSet, SceneAssets, load_assets, write_scenes
    from mattekit.data.scenes.rendering import DEFAULT_SIZE

    assets = load_assets(assets_file) if assets_file else SceneAssets()
    if foregrounds:
        cutouts = ForegroundSet(find_labelled_images(foregrounds, foregrounds=True))
        assets = replace(assets, foregrounds=[*assets.foregrounds, cutouts])
    if backgrounds:
        photos = find_images(backgrounds, excluded=[output])
        assets = replace(assets, backgrounds=[*assets.backgrounds, *photos])
    with _show_progress("Rendering", count) as report_progress:
        counts = write_scenes(
            assets,
            output,
            count,
            seed=seed,
            size=DEFAULT_SIZE if size is None else size,
            overwrite=overwrite,
            report_progress=report_progress,
        )
    summary = f"{counts['things']} in things/ and {counts['subjects']} in subjects/"
    print(f"{escape_text(output)}: {count} scenes, {summary}")
