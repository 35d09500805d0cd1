import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mattekit
from offline import NO_NETWORK, list_files, make_clean_environment
from support import load_image, make_disc_matte, make_exact_trimap, save_image

ROOT = Path(__file__).parents[1]

# Blocks imports of the [train] extra, and fails on any socket call.
CORE_ONLY_SCRIPT = """
import sys
for name in "torch timm accelerate onnx safetensors scipy filelock".split():
    sys.modules[name] = None

def reject_socket_event(event, arguments):
    assert not event.startswith("socket."), event

sys.addaudithook(reject_socket_event)
import mattekit.cli
assert mattekit.__file__.startswith(sys.argv[1]), mattekit.__file__
mattekit.cli.main(sys.argv[2:])
"""
PRINT_STATUS_SCRIPT = """
import atexit, mattekit.cli
atexit.register(lambda: print(open("/proc/self/status").read()))
mattekit.cli.main()
"""


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", output_directory]
    subprocess.run(command, cwd=ROOT, check=True)
    (path,) = output_directory.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def site_directory(wheel_path):
    """A directory outside the checkout, with the wheel installed in it."""
    directory = wheel_path.parent / "site"
    options = ["-q", "--no-deps", "--no-index", "--target", directory]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel_path], check=True)
    return directory


def test_wheel_runs_offline_without_pytorch(site_directory, tmp_path, portrait):
    """The audit hook misses native sockets, so the test also checks HOME for queued telemetry."""
    environment = make_clean_environment(tmp_path / "home") | {"PYTHONPATH": str(site_directory)}
    if not NO_NETWORK:  # without a network namespace, a regression could send telemetry
        environment["ORT_DISABLE_TELEMETRY"] = "1"

    def run_cli(*arguments):
        command = [*NO_NETWORK, sys.executable, "-c", CORE_ONLY_SCRIPT, site_directory, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    save_image(tmp_path / "a.jpg", portrait)
    save_image(tmp_path / "trimap.png", make_exact_trimap(make_disc_matte(448, 360)))
    for arguments in (
        ("-o", "x.png"),
        ("-o", "y.png", "--trimap", "trimap.png"),
        ("-o", "z.png", "--quality", "best"),
    ):
        assert run_cli("cutout", "a.jpg", *arguments).stderr == ""
        assert 0.1 < load_image(tmp_path / arguments[1])[..., 3].mean() / 255 < 0.9
    assert run_cli("label", "a.jpg", "-o", "labels").returncode == 0
    assert "student" in run_cli("models").stdout
    assert "[train] extra" in run_cli("train", "assn", "-o", "r").stderr
    assert list_files(tmp_path / "home") == []


def test_wheel_has_recipes_and_weights_and_is_under_90_mb(wheel_path, site_directory):
    assert (site_directory / "mattekit/training/recipes/assn-paper.toml").is_file()
    assert sum(path.stat().st_size for path in site_directory.glob("mattekit/weights/*")) > 1e6
    assert wheel_path.stat().st_size < 90e6


def test_demo_cuts_out_portrait_pet_and_product(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/demo.py", tmp_path], check=True)
    probes = {  # the row and column of a subject pixel, and of a background pixel
        "portrait": ((120, 225), (60, 340)),
        "pet": ((120, 170), (150, 435)),
        "product": ((150, 290), (200, 560)),
    }
    for name, (subject_pixel, background_pixel) in probes.items():
        alpha = load_image(tmp_path / f"{name}.png")[..., 3]
        assert (alpha[subject_pixel], alpha[background_pixel]) == (255, 0), name
    height, width, _ = load_image(tmp_path / "before-and-after.png").shape
    assert width >= 2 * height


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    "options", [(), ("--quality", "best"), ("--trimap", "trimap.png")], ids=str
)
def test_cutout_of_48_megapixels_peaks_under_2_gb(tmp_path, portrait, options):
    save_image(
        tmp_path / "a.jpg",
        Image.fromarray(portrait).resize((6000, 8000), Image.Resampling.BILINEAR),
    )
    save_image(
        tmp_path / "trimap.png",
        Image.fromarray(make_exact_trimap(make_disc_matte(2000, 1500, 30))).resize(
            (6000, 8000), Image.Resampling.NEAREST
        ),
        compress_level=1,
    )
    command = [
        sys.executable,
        "-c",
        PRINT_STATUS_SCRIPT,
        "cutout",
        "a.jpg",
        "-o",
        "b.png",
        *options,
    ]
    status = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 2e9
    with Image.open(tmp_path / "b.png") as result:
        assert result.size == (6000, 8000)


def test_ray_example_writes_cutouts_and_reports_invalid_file(tmp_path, portrait):
    for name in ("a.jpg", "a.png", "b.png"):
        save_image(tmp_path / "photos" / name, portrait)
    (tmp_path / "photos/broken.jpg").write_text("no photo")
    script = (
        "import ray, runpy, sys; sys.argv.pop(0);"
        "ray.init('local', num_cpus=2, include_dashboard=False, object_store_memory=10**8,"
        " _node_ip_address='127.0.0.1');"
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    command = [sys.executable, "-c", script, ROOT / "examples/ray_cutout.py", "photos", "out"]
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "3 of 4 photos" in result.stdout, result.stderr
    assert "broken.jpg: is not an image" in result.stdout
    assert sorted(os.listdir(tmp_path / "out")) == ["a.jpg.png", "a.png.png", "b.png.png"]
    assert (load_image(tmp_path / "out/b.png.png") == np.asarray(mattekit.cutout(portrait))).all()
