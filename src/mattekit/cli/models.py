"""`mattekit models`."""

import json
from typing import Any

from mattekit.cli.common import Json, print_warning
from mattekit.core.extras import has_extra
from mattekit.runtime.bundled import list_bundled_models
from mattekit.runtime.model import Model


def _describe_bundled_model(name: str) -> dict[str, Any]:
    model = Model.load(name)
    return {
        "name": name,
        "kind": "weights",
        "parameters": model.description.parameters,
        "inputs": model.description.inputs,
        "summary": f"Trained {model.description.network['name']}",
        "bytes": model.path.stat().st_size,
        "terms": model.description.terms,
    }


def _print_table(title: str, rows: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = Column("Name", no_wrap=True), Column("Parameters", justify="right", no_wrap=True)
    table = Table(*columns, "Inputs", "Notes", title=title, title_justify="left", box=None)
    for row in rows:
        terms = f", {row['bytes'] / 1e6:.1f} MB. {row['terms']}" if "bytes" in row else ""
        inputs = ", ".join(row["inputs"])
        table.add_row(row["name"], f"{row['parameters']:,}", inputs, row["summary"] + terms)
    Console(markup=False).print(table, "")


def list_models(as_json: Json = False) -> None:
    """List the models that are ready to use, and the networks that can be trained."""
    models = [*map(_describe_bundled_model, list_bundled_models())]
    models.sort(key=lambda row: len(row["inputs"]))  # those that need only a photo come first
    networks = []
    if has_extra("train"):
        from mattekit.networks.catalogue import list_networks

        networks = list_networks()
    else:
        print_warning("with the [train] extra, the trainable networks are listed too")
    if as_json:
        print(json.dumps(models + networks, indent=1))
        return
    _print_table("Ready to use, with --model", models)
    if networks:
        _print_table("Untrained networks, for train", networks)
