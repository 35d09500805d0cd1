"""Cuts out one video. Decoding, matting and encoding each have a thread."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from pathlib import Path

from mattekit.core.errors import MattekitError
from mattekit.core.files import ProtectedInputs
from mattekit.core.parallel import prefetch_items
from mattekit.core.progress import ProgressCallback, ignore_progress
from mattekit.core.validation import PathLike, check_callbacks, check_flags, check_type, to_path
from mattekit.core.warnings import (
    EmptyResultWarning,
    InformationLossWarning,
    MattekitWarning,
    emit_warning,
)
from mattekit.formats.video_containers import check_container
from mattekit.matting.backgrounds import BackgroundChoice
from mattekit.matting.matter import Matter
from mattekit.matting.options import CutoutOptions
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.processing import CutoutResult, process_image
from mattekit.matting.selection import BoxChoice
from mattekit.matting.temporal import TemporalFilter
from mattekit.video.backgrounds import VideoBackground
from mattekit.video.demuxing import Packet
from mattekit.video.encoding import MAX_BIT_DEPTHS, VideoWriter
from mattekit.video.reading import Clip, Frame
from mattekit.video.signals import defer_termination
from mattekit.video.writing import (
    PngWriter,
    check_png_sequence,
    open_png_sequence,
    open_video_writer,
)

_PREFETCH_COUNT = 4  # items that each thread may queue


def cut_video(
    source: PathLike,
    target: PathLike,
    matter: Matter | None = None,
    *,
    background: BackgroundChoice | None = None,
    only_mask: bool = False,
    box: BoxChoice | None = None,
    depth: int | None = None,
    overwrite: bool = False,
    notify: Callable[[str], None] | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> int:
    """Cuts out a video, and returns its number of frames.

    Args:
        source: The video.
        target: A .mov, .webm or .mp4 file. `out/clip.png` stands for `out/clip_000001.png` and on.
        matter: The models. Its subject "auto" means "people".
        background: As for `Matter.cutout`, or the path of a video or an animation.
        only_mask: Whether to write the matte, in greyscale.
        box: (x, y, width, height) in the upright frame. The model sees only this box.
        depth: 8 reduces a deeper video to 8 bits. By default the depth is kept where possible.
        overwrite: Whether to replace an existing result.
        notify: Receives the text of each warning, instead of `warnings.warn`.
        on_progress: Receives the completed fraction, in [0, 1], and a description.
    """
    source, target = to_path("source", source), to_path("target", target)
    check_type("matter", matter, Matter | None, "a Matter")
    check_flags(overwrite=overwrite)
    check_callbacks(notify=notify or emit_warning, on_progress=on_progress)
    values = {"background": background, "only_mask": only_mask, "box": box, "depth": depth}
    options = CutoutOptions.parse(values)
    options.check_video_support()
    pipeline = (matter or Matter()).pipeline
    frame_count, warnings = process_video(
        pipeline, source, target, options, overwrite, (), on_progress
    )
    for warning in warnings:
        notify(str(warning)) if notify else emit_warning(warning)
    return frame_count


def process_video(
    pipeline: Pipeline,
    source: Path,
    target: Path,
    options: CutoutOptions,
    overwrite: bool,
    protected_paths: Iterable[Path],
    on_progress: ProgressCallback,
) -> tuple[int, tuple[MattekitWarning, ...]]:
    """As `cut_video`, but also returns the warnings, and replaces none of `protected_paths`."""
    background, suffix = options.background, target.suffix.lower()
    background_paths = [background.path] if background and background.path else []
    inputs = ProtectedInputs([source, *background_paths, *protected_paths])
    if suffix == ".png":
        check_png_sequence(target, inputs, overwrite)
    else:
        check_container(target, options.is_transparent)
        inputs.check_output(target, overwrite)

    max_depth = 8 if options.only_mask or options.depth == 8 else MAX_BIT_DEPTHS[suffix]
    # PyAV cannot tag WebM with a pixel aspect ratio, and viewers ignore a PNG's.
    square_pixels = suffix in (".png", ".webm")
    with ExitStack() as stack:
        clip = stack.enter_context(Clip(source, square_pixels, with_rgb16=max_depth > 8))
        duration, backgrounds = clip.timeline.duration or float("inf"), None
        if background is not None:
            backgrounds = stack.enter_context(closing(VideoBackground(background)))
        check_signals = stack.enter_context(defer_termination())
        writer: VideoWriter | PngWriter
        if suffix == ".png":
            writer = stack.enter_context(open_png_sequence(target, inputs, overwrite))
        else:
            writer = stack.enter_context(open_video_writer(target, clip, overwrite))
        # These close before the clip does, so that no thread is left reading it.
        decoded = stack.enter_context(_start_prefetch(clip.read_frames_and_audio()))
        results = _process_frames(decoded, pipeline.configure_for_video(), options, str(source))
        frame_count, is_empty, depth_loss = 0, True, None
        for item in stack.enter_context(_start_prefetch(results)):
            check_signals()
            if not isinstance(item, tuple):
                if isinstance(writer, VideoWriter):
                    writer.write_audio(item)
                continue
            frame, result = item
            seconds, frame_count = float(frame.pts * clip.time_base), frame_count + 1
            if backgrounds:
                frame_options = replace(options, background=backgrounds.advance_to(seconds, frame))
                result = replace(result, options=frame_options)
            writer.write_frame(result.render_image().pixels, frame)
            is_empty &= result.is_empty
            depth_loss = depth_loss or _describe_depth_loss(frame, max_depth)
            on_progress(seconds / duration, f"{source.name}, frame {frame_count}")
        if not frame_count:
            raise MattekitError(f"{source}: has no frames")
    warnings: list[MattekitWarning] = []
    if is_empty:
        warnings += [warning for warning in result.warnings if type(warning) is EmptyResultWarning]
    if depth_loss and not options.only_mask:
        warnings.append(InformationLossWarning(source, depth_loss))
    return frame_count, tuple(warnings)


def _process_frames(
    items: Iterable[Frame | Packet], pipeline: Pipeline, options: CutoutOptions, name: str
) -> Iterator[tuple[Frame, CutoutResult] | Packet]:
    """Yields each frame with its result. Audio packets pass through."""
    temporal_filter = TemporalFilter(pipeline)
    for item in items:
        if isinstance(item, Frame):
            result = process_image(
                pipeline, item.photo, options, name=name, temporal_filter=temporal_filter
            )
            yield item, result
        else:
            yield item


def _start_prefetch[T](items: Iterator[T]) -> AbstractContextManager[Iterator[T]]:
    return closing(prefetch_items(items, _PREFETCH_COUNT))


def _describe_depth_loss(frame: Frame, max_depth: int) -> str | None:
    if frame.colour_tags.is_hdr:
        return "HDR was tone-mapped to standard range, in 8 bits"
    is_reduced = frame.bit_depth > max_depth
    return f"{frame.bit_depth} bits were reduced to {max_depth} bits" if is_reduced else None
