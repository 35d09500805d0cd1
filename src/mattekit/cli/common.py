"""The options and the printing that several commands share."""

import logging
import re
import sys
from functools import cache
from typing import Annotated, Any, get_args

import typer

from mattekit.core.progress import LOGGER
from mattekit.matting.config import QUALITIES, SUBJECTS
from mattekit.runtime.external import MODEL_INPUT_HELP, ModelOutput
from mattekit.runtime.session import PROVIDERS

_MODEL_PANEL = "The model"
_SIZE_HELP = "input size: N for about N×N pixels, NxN for that square, short:N for that short side."


def _define_choice(choices: Any, help: str, panel: str | None = _MODEL_PANEL) -> Any:
    """The library validates the value, so that its messages are the same on every interface."""
    return typer.Option(
        metavar="|".join(choices), help=help, autocompletion=lambda: choices, rich_help_panel=panel
    )


def _define_model_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_MODEL_PANEL)


Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="The most photos at once. Default: one per core.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change any recipe key. May be repeated."),
]
Subject = Annotated[
    str, _define_choice(SUBJECTS[1:], "Keep the people, or the main subject of any kind.", None)
]
PhotoSubject = Annotated[
    str, _define_choice(SUBJECTS, "auto keeps the people, or else the main subject.", None)
]
Quality = Annotated[str, _define_choice(QUALITIES, "More detail takes more time.")]
Device = Annotated[str, _define_choice(tuple(PROVIDERS), "Where the networks run.")]
ModelName = Annotated[
    str | None,
    _define_model_option("NAME|PATH", "A bundled model, a run, or any image-to-matte ONNX file."),
]
ModelInput = Annotated[
    str | None,
    _define_model_option("NAME", f"Required for an external model: {MODEL_INPUT_HELP}."),
]
OutputRange = Annotated[
    str, _define_choice(get_args(ModelOutput), "What an external model's output values are.")
]
ModelSize = Annotated[str | None, _define_model_option("SIZE", f"The model's {_SIZE_HELP}")]
TeacherInput = Annotated[
    str | None,
    _define_model_option("NAME", f"Required for an external teacher: {MODEL_INPUT_HELP}."),
]
TeacherSize = Annotated[str | None, _define_model_option("SIZE", f"The teacher's {_SIZE_HELP}")]


def define_directory_option(help: str) -> Any:
    return typer.Option(metavar="DIR", help=help)


def escape_text(text: object) -> str:
    """Returns `text` with line breaks and terminal escapes, as in a file name, made visible."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def print_error(message: object) -> None:
    """Prints one line on stderr. A library parameter in backticks becomes its option's name."""
    text = re.sub(r"`([a-z_]+)(?:=(\w+))?`", _format_option, str(message))
    print(f"mattekit: {escape_text(text)}", file=sys.stderr)


def print_warning(message: object) -> None:
    """As `print_error`, but `--quiet` suppresses it."""
    if LOGGER.isEnabledFor(logging.WARNING):
        print_error(message)


def _format_option(match: re.Match[str]) -> str:
    if (flag := _collect_flags().get(match[1])) is None:
        return match[0]
    return flag if match[2] in (None, "True") else f"{flag} {match[2]}"


@cache
def _collect_flags() -> dict[str, str]:
    from mattekit.cli import app

    group: Any = typer.main.get_command(app)
    options = [option for command in group.commands.values() for option in command.params]
    return {option.name: option.opts[0] for option in options if option.opts[0].startswith("--")}
