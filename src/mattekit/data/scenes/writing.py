"""Rendering a set of scenes to disk on all cores."""

import io
import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
from PIL import Image

from mattekit.core.parallel import map_ordered
from mattekit.core.store import stage_files
from mattekit.data.scenes.assets import SceneAssets
from mattekit.data.scenes.rendering import DEFAULT_SIZE, check_size, render_scene
from mattekit.data.writing import SCENE_CONTENTS, open_dataset
from mattekit.formats.encoding import encode_image

_SUFFIXES = {"image": ".jpg", "alpha": ".png"}
_JPEG_QUALITIES = range(85, 98)
_worker_assets = SceneAssets()  # sent once to each worker process


def write_scenes(
    assets: SceneAssets,
    output_directory: Path,
    count: int,
    *,
    seed: int = 0,
    size: int = DEFAULT_SIZE,
    overwrite: bool = False,
    report_progress: Callable[[int], None] = lambda done_count: None,
) -> Counter[str]:
    """Writes scenes 0 to `count` − 1, or the rest of a stopped set with the same arguments.

    Returns the number of scenes in `things/` and in `subjects/`. Worker processes import the main
    module, so a script must call this under `if __name__ == "__main__"`.
    """
    check_size(size)
    suffixes = {
        f"{content}/{part}": suffix
        for content in SCENE_CONTENTS
        for part, suffix in _SUFFIXES.items()
    }
    settings = {
        "count": count,
        "seed": seed,
        "size": size,
        "sets": [
            (len(source.items), source.people, source.graphic, source.weight)
            for source in assets.foregrounds
        ],
    }
    worker_count = max(1, min(count, cv2.getNumberOfCPUs()))

    def list_paths(name: str, content: str) -> list[Path]:
        return [
            output_directory / content / part / (name + suffix)
            for part, suffix in _SUFFIXES.items()
        ]

    with (
        open_dataset(output_directory, suffixes, assets.list_files(), settings, overwrite) as (
            manifest,
            rows,
        ),
        ProcessPoolExecutor(
            worker_count, multiprocessing.get_context("spawn"), _initialize_worker, (assets,)
        ) as pool,
    ):
        complete = {
            int(name): row["content"]
            for name, row in rows.items()
            if all(map(Path.exists, list_paths(name, row["content"])))
        }
        counts = Counter(complete.values())
        pending = (index for index in range(count) if index not in complete)
        for row, files in map_ordered(
            lambda index: pool.submit(_encode_scene, seed, index, size).result(),
            pending,
            2 * worker_count,
        ):
            with stage_files(
                dict(zip(list_paths(row["name"], row["content"]), files, strict=True))
            ):
                if row["name"] not in rows:
                    manifest.append(row)
            counts[row["content"]] += 1
            report_progress(counts.total())
    return counts


def _initialize_worker(assets: SceneAssets) -> None:
    global _worker_assets
    _worker_assets = assets
    cv2.setNumThreads(0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _encode_scene(seed: int, index: int, size: int) -> tuple[dict[str, str], list[bytes]]:
    """Returns the scene's row of the manifest, and its files in the order of `_SUFFIXES`."""
    scene = render_scene(_worker_assets, seed, index, size)
    quality = _JPEG_QUALITIES[index % len(_JPEG_QUALITIES)]
    Image.fromarray(scene.image).save(jpeg := io.BytesIO(), "JPEG", quality=quality)
    row = {"name": f"{index:06d}", "content": scene.content, "category": scene.category}
    return row, [jpeg.getvalue(), encode_image(scene.alpha)]
