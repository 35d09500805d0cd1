"""Running the tasks of a batch. A failure stops no other task."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mattekit.batch.identity import describe_settings
from mattekit.batch.migration import compute_legacy_digests
from mattekit.batch.reruns import OutputTracker
from mattekit.batch.tasks import CutoutTask, FileResult, Status
from mattekit.core.digests import compute_file_digest
from mattekit.core.errors import MattekitError, wrap_file_error
from mattekit.core.files import ProtectedInputs, compute_short_digest, write_bytes
from mattekit.core.progress import ProgressCallback
from mattekit.core.streams import check_binary_stdout, read_stdin, write_stdout
from mattekit.core.warnings import EmptyResultWarning
from mattekit.formats.encoding import encode_image
from mattekit.formats.video_containers import is_video, require_video_extra
from mattekit.matting.concurrency import allocate_cores, map_photos
from mattekit.matting.options import CutoutOptions
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.processing import process_image


@dataclass(frozen=True)
class _Job:
    """A task that has work to do."""

    task: CutoutTask
    tracker: OutputTracker | None = None
    status: Status = "new"  # "updated" if it replaces an outdated result


@dataclass
class BatchRunner:
    """The settings that all tasks share. `cutout_files` documents them."""

    pipeline: Pipeline
    options: CutoutOptions
    background_argument: object  # as the user wrote it
    update: bool
    overwrite: bool
    jobs: int | None
    protected_paths: list[Path]  # never overwritten, in addition to the tasks' inputs

    def run_tasks(
        self, tasks: Sequence[CutoutTask], on_progress: ProgressCallback
    ) -> Iterator[FileResult]:
        """Yields the results of the tasks that need no work, then of photos, then of videos."""
        self.protected_paths += [
            path for task in tasks for path in (task.source, task.trimap) if path
        ]
        describe, photos, videos = cache(self._describe_settings), list[_Job](), list[_Job]()
        for task in tasks:
            try:
                outcome: _Job | FileResult = _Job(task)
                if task.manifest:
                    settings = describe(is_video(task.source), bool(task.trimap))
                    outcome = self._check_task(task, OutputTracker(task, *settings))
            except Exception as error:
                outcome = _create_failure(task, error)
            if isinstance(outcome, FileResult):
                yield outcome
            else:
                (videos if is_video(task.source) else photos).append(outcome)

        job_count = len(photos) + len(videos)
        for done_count, result in enumerate(self._process_photos(photos), 1):
            yield result
            on_progress(done_count / job_count, f"{done_count} of {job_count}")
        # A photo's result must not be taken for a frame of an older sequence.
        self.protected_paths += [
            task.target for task in tasks if task.target and not is_video(task.source)
        ]

        def report_video_progress(fraction: float, detail: str) -> None:
            on_progress((done_count + fraction) / job_count, detail)

        for done_count, job in enumerate(videos, len(photos)):  # noqa: B007
            try:
                yield self._process_video(job, report_video_progress)
            except Exception as error:
                yield _create_failure(job.task, error)

    def _describe_settings(self, video: bool, trimap: bool) -> tuple[dict[str, Any], set[str]]:
        pipeline = self.pipeline.configure_for_video() if video else self.pipeline
        settings = describe_settings(pipeline, self.options, trimap)
        return settings, compute_legacy_digests(settings, self.options, self.background_argument)

    def _check_task(self, task: CutoutTask, tracker: OutputTracker) -> _Job | FileResult:
        """Returns the job for `task`, or its result if its existing output stays."""
        inspection = None if self.overwrite else tracker.inspect_output(_list_outputs(task))
        if inspection is None:
            return _Job(task, tracker)
        record, cause, is_edited = inspection
        empty = (
            [EmptyResultWarning(task.source, "its result is empty")] if record.get("empty") else []
        )
        result = FileResult(task.source, task.target, "up to date", None, (), tuple(empty))
        if cause is None:
            return replace(result, uncertainty=record.get("uncertainty"))
        if self.update and not is_edited:
            return _Job(task, tracker, "updated")
        remedy = "set `update=True` to replace it"
        if is_edited:
            remedy = "it may have been edited, so move it, or set `overwrite=True` to replace it"
        error = MattekitError(f"{task.target}: is outdated: {cause}; {remedy}")
        return replace(result, status="outdated", error=error)

    def _process_photos(self, jobs: Sequence[_Job]) -> Iterable[FileResult]:
        if not jobs:
            return ()
        worker_count, threads = allocate_cores(len(jobs), self.jobs)
        pipeline = self.pipeline.limit_threads(threads)
        inputs = ProtectedInputs(self.protected_paths)

        def run_job(job: _Job) -> FileResult:
            try:
                return self._process_photo(job, pipeline, inputs)
            except Exception as error:
                return _create_failure(job.task, error)

        return map_photos(run_job, jobs, lambda job: job.task.source, worker_count)

    def _process_photo(self, job: _Job, pipeline: Pipeline, inputs: ProtectedInputs) -> FileResult:
        task, tracker, target = job.task, job.tracker, job.task.target
        overwrite = self.overwrite or job.status == "updated"

        def check_target() -> None:
            inputs.check_output(target, overwrite) if target else check_binary_stdout()
            if tracker:
                tracker.check_unmodified()

        check_target()
        if tracker:
            tracker.hash_inputs()  # before they are read, so that a later change is detected
        source, name = task.source or read_stdin(), task.source_name
        result = process_image(pipeline, source, self.options, name=name, trimap=task.trimap)
        image, format = result.render_image(), self.options.format.name
        content = encode_image(image, format, target or "standard output")
        if target is None:
            write_stdout(content)
        elif tracker is None:
            write_bytes(target, content, overwrite)
        else:
            values = {"uncertainty": result.uncertainty, "empty": result.is_empty}
            write = partial(write_bytes, target, content, overwrite)
            tracker.record_output(
                {target: compute_short_digest(content)}, values, check_target, write
            )
        written = (target,) if target else ()
        details = result.warnings, result.uncertainty, result.is_fallback
        return FileResult(task.source, target, job.status, None, written, *details)

    def _process_video(self, job: _Job, on_progress: ProgressCallback) -> FileResult:
        source, target, tracker = job.task.source, job.task.target, job.tracker
        assert source and target, "a video is never piped"
        require_video_extra(source)
        from mattekit.video.pipeline import process_video
        from mattekit.video.writing import frame_path

        if tracker:
            tracker.check_unmodified()
            tracker.hash_inputs()
        overwrite = self.overwrite or job.status == "updated"
        frame_count, warnings = process_video(
            self.pipeline,
            source,
            target,
            self.options,
            overwrite,
            self.protected_paths,
            on_progress,
        )
        frames = (frame_path(target, index + 1) for index in range(frame_count))
        written = (target,) if is_video(target) else tuple(frames)
        result = FileResult(source, target, job.status, None, written, warnings)
        if tracker:
            digests = {path: compute_file_digest(path) for path in written}
            tracker.record_output(digests, {"empty": result.is_empty})
        return result


def _list_outputs(task: CutoutTask) -> list[Path]:
    """Returns the existing output files of `task`, except those of an interrupted sequence."""
    assert task.source and task.target
    if not is_video(task.source):
        return [task.target] if os.path.isfile(task.target) else []
    require_video_extra(task.source)
    from mattekit.video.writing import is_incomplete, list_frames

    return [] if is_incomplete(task.target) else list_frames(task.target)


def _create_failure(task: CutoutTask, error: Exception) -> FileResult:
    return FileResult(task.source, task.target, "failed", wrap_file_error(task.source_name, error))
