"""Runs or resumes a study. docs/formats.md describes its directory."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mattekit.adaptation.inputs import find_inputs, list_frames
from mattekit.adaptation.pseudo_labels import Labeller
from mattekit.adaptation.teacher_pass import PseudoLabelCache, label_frames
from mattekit.adaptation.teachers import load_teacher
from mattekit.adaptation.training_set import write_training_set
from mattekit.core.errors import MattekitError
from mattekit.core.files import read_json, write_bytes
from mattekit.core.progress import ProgressCallback, ignore_progress
from mattekit.core.store import check_directory_ownership, lock_directory, write_json
from mattekit.core.validation import require
from mattekit.studies.grid import Protocol
from mattekit.studies.plan import Cell, StudyRequest, find_test_sets, make_recipe, plan_cells
from mattekit.studies.record import RECORD_NAME, load_protocol, write_record
from mattekit.studies.report import Row, write_report
from mattekit.studies.scoring import TestSet, score_model
from mattekit.training import loop
from mattekit.training.run import RunDirectory
from mattekit.training.weights import load_network

_SCORES_VERSION = 1


def run_study(
    request: StudyRequest, on_status: Callable[[str], None], on_progress: ProgressCallback
) -> str:
    """Returns the Markdown table, which is also written after every seed.

    Args:
        request: The options.
        on_status: Receives a line as each run, or the labelling of photos, starts.
        on_progress: Receives the progress of each run's training.
    """
    check_directory_ownership(request.output / RECORD_NAME, "a study")
    protocol, plan = load_protocol(request), plan_cells(request)
    cells = [cell for cell, _ in plan]
    recipes = [
        make_recipe(request, protocol, cell, 0)
        for cell in cells
        if cell.variant.is_trained and not cell.variant.labeller
    ]
    tests = find_test_sets(request, recipes[0].data.validation if recipes else 0)
    with lock_directory(request.output):
        write_record(request, protocol, tests)
        runner = _Runner(request, protocol, cells, tests, on_status, on_progress)
        rows = [Row(cell.network, cell.variant, {name: [] for name in tests}) for cell in cells]
        finished_counts = [cell.count_finished_seeds(request.output) for cell in cells]
        # Finished runs come first, so that changed data is refused before any training.
        for row, cell, finished_count in zip(rows, cells, finished_counts, strict=True):
            for seed in range(finished_count):
                runner.complete_run(cell, seed, row)
        run_number, run_count = sum(finished_counts), sum(count for _, count in plan)
        for seed in range(min(*finished_counts, request.seeds - 1), request.seeds):
            for row, (cell, seed_count), first in zip(rows, plan, finished_counts, strict=True):
                if first <= seed < seed_count:
                    run_number += 1
                    name = f"{cell.network}, {cell.variant.name}, seed {seed}"
                    on_status(f"Run {run_number} of {run_count}: {name}")
                    runner.complete_run(cell, seed, row)
            table = write_report(request, [row for row in rows if row.variant.is_reported])
    return table


@dataclass(frozen=True)
class _Runner:
    request: StudyRequest
    protocol: Protocol
    cells: list[Cell]
    tests: dict[str, TestSet]
    on_status: Callable[[str], None]
    on_progress: ProgressCallback

    def complete_run(self, cell: Cell, seed: int, row: Row) -> None:
        """Trains and scores the run, unless that is done, and appends its scores to `row`."""
        run = RunDirectory(cell.get_directory(self.request.output, seed))
        recipe = make_recipe(self.request, self.protocol, cell, seed, self._link_runs(cell, seed))
        if run.onnx.exists():
            loop.open_dataset(recipe, run)  # which refuses other data
        elif cell.variant.is_trained:
            loop.run_training(recipe, run.path, self.on_progress)
        model = self._resolve_model(cell.network, cell.variant.name, seed)
        size = None if cell.variant.is_trained else recipe.working_size
        for name, test in self.tests.items() if cell.variant.is_reported else ():
            path = run.path / f"scores-{test.digest}.json"
            if not path.exists():
                scores = score_model(
                    model, size, test, self.protocol, self.request.study.is_composed
                )
                write_json(path, {"version": _SCORES_VERSION, "scores": scores})
            row.scores[name].append(read_json(path, _SCORES_VERSION)["scores"])

    def _resolve_model(self, network: str, name: str, seed: int) -> str:
        """Returns the run of the variant `name`, or else the name of a bundled model."""
        for cell in self.cells:
            if (cell.network, cell.variant.name) == (network, name):
                directory = os.path.abspath(cell.get_directory(self.request.output, seed))
                return directory if cell.variant.is_trained else cell.variant.start
        return name

    def _link_runs(self, cell: Cell, seed: int) -> dict[str, Any]:
        """Returns the overrides that refer to the runs on which this one depends."""
        variant, links = cell.variant, dict[str, Any]()
        if variant.teacher:
            links["teacher"] = self._resolve_model(cell.network, variant.teacher, seed)
        if variant.start:
            links["start"] = self._resolve_model(cell.network, variant.start, seed)
            links["network"] = load_network(links["start"])[1].network
        if variant.labeller:
            teacher = self._resolve_model(cell.network, variant.labeller, seed)
            links["data.sets"] = [{"path": self._prepare_pseudo_labels(teacher)}]
        return links

    def _prepare_pseudo_labels(self, teacher: str) -> str:
        """Returns the directory of the unlabelled photos and this teacher's mattes, made once."""
        photos = self.request.unlabelled
        assert photos, "plan_cells requires them"
        directory = (Path(teacher) if os.path.isabs(teacher) else self.request.output) / "taught"
        if not (directory / "done").exists():
            self.on_status(f"Labelling {photos}")
            frames = list_frames(find_inputs(photos, videos=True), _raise_error)
            cache = PseudoLabelCache(directory / "cache", Labeller(load_teacher(teacher)))
            test_photos = [item.image for test in self.tests.values() for item in test.items]
            labelled = label_frames(frames, test_photos, cache, 0, _raise_error, ignore_progress)
            has_people = any(photo.person for photo in labelled)
            require(has_people, f"{photos}: the teacher finds nobody in these photos")
            write_training_set(labelled, cache, directory, with_backgrounds=False)
            write_bytes(directory / "done", b"")
        return os.path.abspath(directory / "people")


def _raise_error(error: MattekitError) -> None:
    raise error
