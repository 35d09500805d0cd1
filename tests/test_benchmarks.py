import subprocess
import sys
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).parents[1] / "benchmarks"


def test_every_benchmark_module_imports():
    """Uses a subprocess, because module names such as `video` collide with test directories."""
    module_names = sorted(path.stem for path in BENCHMARK_DIRECTORY.glob("*.py"))
    assert "speed" in module_names
    command = [sys.executable, "-c", f"import {', '.join(module_names)}"]
    result = subprocess.run(command, cwd=BENCHMARK_DIRECTORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
