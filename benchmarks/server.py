"""Eight clients send 500 uploads of mixed sizes to `mattekit serve`, a tenth of them truncated.

Usage: python benchmarks/server.py PHOTOS
Every valid upload must get its own cut-out, and memory must not grow. Linux only.
"""

import io
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

import mattekit
from mattekit.data.image_files import find_images
from mattekit.formats.encoding import encode_image
from mattekit.formats.reading import read_photo
from mattekit.imaging.arrays import limit_side
from processes import parse_gigabytes
from targets import Target, get_exit_status, print_targets

UPLOAD_COUNT, CLIENT_COUNT, TRUNCATION_INTERVAL = 500, 8, 10


def make_uploads(photo_directory: Path) -> list[bytes]:
    """Returns JPEG files of 64 to 1600 pixels. One in `TRUNCATION_INTERVAL` is truncated."""
    photos = [read_photo(path).rgb for path in find_images(photo_directory)]
    log_sides = np.random.default_rng(0).uniform(np.log(64), np.log(1600), UPLOAD_COUNT)
    uploads = [
        encode_image(limit_side(photos[index % len(photos)], side), ".jpg")
        for index, side in enumerate(np.exp(log_sides).astype(int))
    ]
    for index in range(0, UPLOAD_COUNT, TRUNCATION_INTERVAL):
        uploads[index] = uploads[index][: len(uploads[index]) // 2]
    return uploads


def send_uploads(uploads: Sequence[bytes]) -> tuple[list[httpx.Response], list[float], float]:
    """Returns a new server's responses, its resident gigabytes after each, and elapsed seconds."""
    command, memory_samples = [sys.executable, "-m", "mattekit", "serve", "--port", "0"], []
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        httpx.Client(base_url=server.stdout.readline().strip(), trust_env=False) as client,
        ThreadPoolExecutor(CLIENT_COUNT) as pool,
    ):

        def send_upload(content: bytes) -> httpx.Response:
            response = client.post("api/remove", files={"file": content}, timeout=120)
            status = Path(f"/proc/{server.pid}/status").read_text()
            memory_samples.append(parse_gigabytes(status, "VmRSS"))
            return response

        try:
            start = time.perf_counter()
            responses = list(pool.map(send_upload, uploads))
            return responses, memory_samples, time.perf_counter() - start
        finally:
            server.terminate()


def is_expected_response(index: int, upload: bytes, response: httpx.Response) -> bool:
    """Returns whether `response` is status 400 for a truncated `upload`, or else its cut-out."""
    if index % TRUNCATION_INTERVAL == 0:
        return response.status_code == 400
    return response.status_code == 200 and np.array_equal(
        Image.open(io.BytesIO(response.content)), mattekit.cutout(upload)
    )


def main(photo_directory: Path) -> int:
    uploads = make_uploads(photo_directory)
    responses, memory_samples, seconds = send_uploads(uploads)
    expected_count = sum(
        map(is_expected_response, range(UPLOAD_COUNT), uploads, responses, strict=True)
    )
    _, early_peak, _, _, late_peak = map(max, np.array_split(memory_samples, 5))
    targets = [
        Target(
            "incorrect responses",
            UPLOAD_COUNT - expected_count,
            f"{UPLOAD_COUNT / seconds:.1f} uploads per second",
            maximum=0,
        ),
        Target(
            "peak memory ratio of the last fifth of the uploads to the second",
            late_peak / early_peak,
            f"{late_peak:.2f} GB",
            maximum=1.15,
        ),
    ]
    return get_exit_status(print_targets(targets))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
