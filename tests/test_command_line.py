"""Help, completion and messages, which all commands share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import composite_colours, make_disc_matte, save_image


def test_help_groups_commands(cli):
    text = cli("-h").out
    positions = [text.index(word) for word in ("Cutting out", " serve ", "Research", " adapt ")]
    assert positions == sorted(positions)


@pytest.mark.parametrize("command", ["cutout", "serve", "eval", "adapt"])
def test_command_help_shows_flags_without_type(cli, command):
    result = cli(command, "-h")
    assert (result.code, "--quiet" in result.out, "<bool>" in result.out) == (0, True, False)


def test_shell_completes_option_values():
    words = {"COMP_WORDS": "mattekit cutout --quality b", "COMP_CWORD": "3"}
    environment = os.environ | words | {"_MATTEKIT_COMPLETE": "complete_bash"}
    output = subprocess.check_output([sys.executable, "-m", "mattekit"], env=environment, text=True)
    assert output.split() == ["balanced", "best"]


def test_models_lists_usable_models_first(cli):
    rows = json.loads(cli("models", "--json").out)
    assert [row["name"] for row in rows[:4]] == ["student", "teacher", "edges", "trimap"]
    assert "weights" not in {row["kind"] for row in rows[4:]}


def test_quiet_prints_only_results_and_errors(cli, key_model):
    save_image(Path("in/wall.png"), composite_colours(make_disc_matte() * 0))
    Path("in/`x`.png").write_text("x")
    result = cli("cutout", "in", "--model", key_model, "--quality=fast", "-q", "--jobs=1")
    assert (result.code, result.out) == (1, "cutouts/wall.png\n")
    assert result.err.startswith("mattekit: in/`x`.png: is not an image")
    assert result.err.count("\n") == 1
    assert "wall.png" in cli("cutout", "in", "--model", key_model, "--quality=fast").err
