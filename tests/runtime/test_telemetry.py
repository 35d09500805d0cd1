import subprocess
import sys

import pytest

from offline import NO_NETWORK, list_files, make_clean_environment

pytestmark = pytest.mark.skipif(not NO_NETWORK, reason="needs `unshare` to cut the network")

TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
EARLY_IMPORT_PROGRAM = """
import onnxruntime
onnxruntime.disable_telemetry_events = lambda: print("disabled")
import mattekit
"""


def run_python(home, *arguments, **variables):
    command, environment = [*NO_NETWORK, sys.executable, *arguments], make_clean_environment(home)
    return subprocess.run(
        command, env=environment | variables, check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture(scope="module")
def require_telemetry(tmp_path_factory):
    """Shows that the tests below would see telemetry."""
    home = tmp_path_factory.mktemp("home")
    run_python(home, "-c", "import onnxruntime")
    if not list_files(home):
        pytest.skip("this build of ONNX Runtime has no telemetry")


@pytest.mark.parametrize(
    "arguments",
    [
        ("-m", "mattekit", "--version"),
        ("-c", "import mattekit.web.app"),
        ("-c", "import mattekit.data.loading, onnxruntime"),  # as a spawned loader process does
    ],
    ids=["command", "server", "worker"],
)
def test_telemetry_stores_no_file(require_telemetry, tmp_path, arguments):
    run_python(tmp_path, *arguments)
    assert list_files(tmp_path) == []


@pytest.mark.parametrize(("value", "stored"), [("", False), ("0", True)])
def test_environment_variable_enables_telemetry(require_telemetry, tmp_path, value, stored):
    run_python(tmp_path, "-c", "import mattekit", **{TELEMETRY_VARIABLE: value})
    assert bool(list_files(tmp_path)) == stored


@pytest.mark.parametrize(
    ("variables", "printed"), [({}, "disabled\n"), ({TELEMETRY_VARIABLE: "0"}, "")]
)
def test_telemetry_is_disabled_after_earlier_import(tmp_path, variables, printed):
    assert run_python(tmp_path, "-c", EARLY_IMPORT_PROGRAM, **variables) == printed
