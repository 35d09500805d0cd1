"""`mattekit import`. PyTorch is imported only once it runs."""

from pathlib import Path
from typing import Annotated

import typer

from mattekit.cli.common import Overwrite, escape_text
from mattekit.core.extras import require_extra
from mattekit.core.files import ProtectedInputs


def run_import(
    checkpoint: Annotated[Path, typer.Argument(help="The file that the authors released.")],
    network: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="indexnet, gca, a2u, matteformer, mgm, gfm, p3m or vitae."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help=".onnx to use, .safetensors to train."),
    ],
    overwrite: Overwrite = False,
) -> None:
    """Convert a network's published checkpoint to a mattekit model."""
    require_extra("train", "import")
    ProtectedInputs([checkpoint]).check_output(output, overwrite)
    from mattekit.training.export import import_checkpoint

    import_checkpoint(checkpoint, network, output)
    print(escape_text(output))
