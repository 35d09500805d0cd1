"""The command line. Each command parses its arguments, calls the library and prints."""

import logging
import sys
import warnings
from typing import Annotated, Any

import typer
from PIL import Image
from typer.core import TyperCommand, TyperGroup

from mattekit import __version__
from mattekit.cli import (
    adapt,
    compose,
    cutout,
    evaluate,
    importing,
    label,
    models,
    serve,
    study,
    train,
)
from mattekit.cli.common import print_error
from mattekit.core.errors import MattekitError, format_error
from mattekit.core.progress import LOGGER
from mattekit.core.streams import enable_stdout_escaping, write_stdout
from mattekit.core.warnings import EmptyResultWarning, InformationLossWarning

_COMMANDS: dict[str, dict[str, Any]] = {
    "Cutting out": {
        "cutout": cutout.run_cutout,
        "serve": serve.run_serve,
        "models": models.list_models,
    },
    "Research": {
        "eval": evaluate.run_eval,
        "compose": compose.run_compose,
        "label": label.run_label,
        "train": train.run_train,
        "adapt": adapt.run_adapt,
        "study": study.start_study,
        "export": train.run_export,
        "import": importing.run_import,
    },
}


def _hide_flag_types(parameters: list[Any]) -> list[Any]:
    """Typer's help would show `<bool>` beside each flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def _set_quiet(quiet: bool) -> None:
    LOGGER.setLevel(logging.ERROR if quiet else logging.NOTSET)


def _declare_shared_options(
    quiet: bool = typer.Option(
        False, "--quiet", "-q", callback=_set_quiet, help="Print no progress or warnings."
    ),
) -> None:
    """Its parameters are added to every command."""


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_flag_types(super().get_params(ctx))


class _Command(TyperCommand):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        shared = typer.Typer(add_completion=False)
        shared.command()(_declare_shared_options)
        for parameter in typer.main.get_command(shared).params:
            parameter.expose_value = False
            self.params.append(parameter)

    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_flag_types(super().get_params(ctx))


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, functions in _COMMANDS.items():
    for name, function in functions.items():
        app.command(name, cls=_Command, rich_help_panel=panel)(function)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"mattekit {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Cut subjects out of photos and videos, and train and score the models that do it."""


def main(arguments: list[str] | None = None) -> None:
    """Runs the command line on `arguments`, by default those of the process, and exits."""
    # mattekit has its own pixel limit, which is above the size at which Pillow starts to warn.
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", module=r"PIL\.")  # about damaged tags, which are skipped
    # `cutout` prints these itself, and commands that score a model report its errors instead.
    for category in EmptyResultWarning, InformationLossWarning:
        warnings.simplefilter("ignore", category)
    enable_stdout_escaping()
    try:
        try:
            app(arguments, prog_name="mattekit")
        finally:
            LOGGER.setLevel(logging.NOTSET)
            write_stdout("")  # flushes now, while a failure can still be reported
    except MattekitError as error:
        print_error(error)
        sys.exit(1)
    except OSError as error:
        cause = format_error(error)
        print_error(f"{error.filename}: {cause}" if error.filename else cause)
        sys.exit(1)
