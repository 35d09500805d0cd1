"""Loading a published checkpoint into a network."""

from pathlib import Path

import torch

from mattekit.core.errors import MattekitError
from mattekit.core.validation import format_suggestion, require
from mattekit.networks import catalogue
from mattekit.networks.base import Network
from mattekit.networks.importers import gca_family, glance_focus_family, indexnet_family
from mattekit.networks.importers.checkpoint import read_checkpoint
from mattekit.networks.importers.importer import Importer, StateDict
from mattekit.runtime.description import ModelDescription

IMPORTERS = {
    "indexnet": indexnet_family.INDEXNET,
    "gca": gca_family.GCA,
    "a2u": indexnet_family.A2U,
    "matteformer": gca_family.MATTEFORMER,
    "mgm": gca_family.MGM,
    "gfm": glance_focus_family.GFM,
    "p3m": glance_focus_family.P3M,
    "vitae": glance_focus_family.VITAE,
}
_TILE_SIZE = 1024  # photos of up to (2 × this)² pixels are not tiled
_INTEGER_BUFFERS = (".num_batches_tracked", ".relative_position_index")  # no output depends on them


def load_checkpoint(path: Path, name: str) -> tuple[Network, ModelDescription]:
    """Loads the authors' checkpoint of network `name`, a key of `IMPORTERS`, in evaluation mode."""
    if name not in IMPORTERS:
        raise MattekitError(f"network {name}: not importable; {format_suggestion(name, IMPORTERS)}")
    importer, tensors = IMPORTERS[name], read_checkpoint(path)
    if importer.marker_key not in tensors:
        for other_name, other in IMPORTERS.items():
            require(other.marker_key not in tensors, f"{path}: contains {other_name}, not {name}")
        raise MattekitError(f"{path}: is not the authors' {name}: it lacks {importer.marker_key}")
    overrides = {"name": name, "pretrained": False} | importer.get_settings(tensors)
    settings = catalogue.resolve_settings(overrides)
    with torch.random.fork_rng(devices=[]):  # optional tensors get reproducible values
        torch.default_generator.manual_seed(0)
        network = catalogue.build_from_settings(settings).eval()
    try:
        _copy_tensors(network, importer, tensors)
    except MattekitError as error:
        raise MattekitError(f"{path}: is not the authors' {name}: {error}") from error
    fields = {"size": _TILE_SIZE, "terms": importer.terms, "inference": importer.inference}
    return network, catalogue.describe_network(network, settings, **fields)


def to_checkpoint_layout(network: Network, importer: Importer) -> StateDict:
    """Returns views of the network's tensors under the checkpoint's keys and shapes."""
    layout = {}
    for network_key, tensor in network.state_dict().items():
        if network_key not in ("mean", "std") and not network_key.endswith(_INTEGER_BUFFERS):
            key = importer.to_checkpoint_key(network_key)
            layout[key] = tensor.view(importer.to_checkpoint_shape(key, tuple(tensor.shape)))
    return layout


def _copy_tensors(network: Network, importer: Importer, tensors: StateDict) -> None:
    layout = to_checkpoint_layout(network, importer)
    for key, target in layout.items():
        if key not in tensors:
            require(key.endswith(importer.optional_suffixes), f"it lacks {key}")
            continue
        shape, expected = list(tensors[key].shape), list(target.shape)
        require(shape == expected, f"{key} has shape {shape}, not {expected}")
        is_finite = tensors[key].is_floating_point() and bool(tensors[key].float().isfinite().all())
        require(is_finite, f"{key} contains values that are not finite floats")
        target.copy_(importer.convert_tensor(key, tensors))
    for key in tensors:
        is_ignored = key.startswith(importer.unused_prefixes) or key.endswith(_INTEGER_BUFFERS)
        require(key in layout or is_ignored, f"it has {key}, which is not in that network")
