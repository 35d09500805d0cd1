"""The registry of networks by name."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

from mattekit.core.errors import MattekitError
from mattekit.core.settings import parse_settings
from mattekit.core.validation import check_choice, format_suggestion, require
from mattekit.networks import a2u, assn, dino, gca, gfm, indexnet, mgm, p3m, spkd, vitae
from mattekit.networks.base import Network
from mattekit.networks.matteformer import MatteFormer, MatteFormerSettings
from mattekit.networks.trimap_light import TrimapLight, TrimapLightSettings
from mattekit.runtime.description import ModelDescription

# `training.objectives` maps these names to functions; this package cannot import that layer.
LossName = Literal[
    "assn", "gfm", "p3m", "spkd", "indexnet", "gca", "a2u", "progressive", "trimap-light", "generic"
]


class NetworkSpec(NamedTuple):
    network_class: Any  # a subclass of Network, constructed from the settings
    settings: Any  # a dataclass instance that holds the defaults
    loss: LossName
    summary: str


_BUILT_IN_SPECS: dict[str, tuple[Any, Any, LossName, str]] = {
    "assn": (assn.Assn, assn.AssnSettings(), "assn", "ASSN's student at the paper's widths"),
    "assn-teacher": (assn.Assn, assn.TEACHER, "assn", "ASSN's teacher: MobileNetV3 plus FBNetV2"),
    "assn-light": (assn.Assn, assn.LIGHT, "assn", "ASSN's student, narrowed for CPU speed"),
    "dino": (dino.Dino, dino.DinoSettings(), "assn", "A teacher on DINOv2, with a light decoder"),
    "gfm": (gfm.Gfm, gfm.GfmSettings(), "gfm", "Li et al. 2022, on ResNet-34"),
    "p3m": (p3m.P3m, p3m.P3mSettings(), "p3m", "P3M-Net, Li et al. 2021, on ResNet-34"),
    "vitae": (vitae.Vitae, vitae.VitaeSettings(), "p3m", "P3M-Net on ViTAE-S, Ma et al. 2023"),
    "mgm": (mgm.Mgm, mgm.MgmSettings(), "progressive", "Yu et al. 2021, guided by a coarse mask"),
    "spkd": (spkd.Spkd, spkd.SpkdSettings(), "spkd", "The student of Yoon et al. 2020"),
    "spkd-teacher": (spkd.Spkd, spkd.TEACHER, "spkd", "The teacher of Yoon et al. 2020"),
    "indexnet": (indexnet.IndexNet, indexnet.IndexNetSettings(), "indexnet", "Lu et al. 2019"),
    "gca": (gca.Gca, gca.GcaSettings(), "gca", "Li and Lu 2020"),
    "a2u": (a2u.A2u, a2u.A2uSettings(), "a2u", "Dai et al. 2021"),
    "matteformer": (MatteFormer, MatteFormerSettings(), "progressive", "Park et al. 2022"),
    "trimap-light": (
        TrimapLight,
        TrimapLightSettings(),
        "trimap-light",
        "A small trimap network for CPUs",
    ),
}
NETWORKS = {name: NetworkSpec(*spec) for name, spec in _BUILT_IN_SPECS.items()}


@dataclasses.dataclass(frozen=True)
class _NoSettings:
    pass


def register_spec(name: str, network_class: type[Network], settings: Any, loss: Any) -> None:
    """Registers a custom network in this process. `mattekit.register_network` documents it."""
    require(isinstance(name, str) and bool(name), f"name: must be a string, not {name!r}")
    require(name not in _BUILT_IN_SPECS, f"network {name}: is built in; choose another name")
    require(
        isinstance(network_class, type) and issubclass(network_class, Network),
        f"network {name}: must be a subclass of mattekit.networks.Network",
    )
    settings = _NoSettings() if settings is None else settings
    require(
        dataclasses.is_dataclass(settings) and not isinstance(settings, type),
        f"network {name}: its settings must be an instance of a dataclass",
    )
    check_choice("loss", loss, get_args(LossName))
    NETWORKS[name] = NetworkSpec(network_class, settings, loss, "Your own")


def _parse_network_settings(values: Mapping[str, Any]) -> tuple[NetworkSpec, Any]:
    overrides = dict(values)
    name = str(overrides.pop("name", ""))
    if name not in NETWORKS:
        raise MattekitError(
            f"network.name cannot be {name!r} (a custom network must be registered first); "
            f"{format_suggestion(name, NETWORKS)}"
        )
    spec = NETWORKS[name]
    if overrides.get("pretrained") is False and not hasattr(spec.settings, "pretrained"):
        del overrides["pretrained"]  # this network has no pretrained weights
    merged = dataclasses.asdict(spec.settings) | overrides
    return spec, parse_settings(type(spec.settings), merged, "network")


def resolve_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a `[network]` table with all defaults filled in, for storing."""
    return {"name": values.get("name")} | dataclasses.asdict(_parse_network_settings(values)[1])


def build_network(name: str, **overrides: Any) -> Network:
    """Builds the named network. `pretrained=False` gives random weights and downloads nothing."""
    return build_from_settings({"name": name, **overrides})


def build_from_settings(values: Mapping[str, Any], pretrained: bool = True) -> Network:
    """Builds the network of a `[network]` table; with random weights unless `pretrained`."""
    overrides = {} if pretrained else {"pretrained": False}
    spec, settings = _parse_network_settings({**values, **overrides})
    arguments = [] if isinstance(settings, _NoSettings) else [settings]
    return spec.network_class(*arguments)


def describe_network(network: Network, values: dict[str, Any], **fields: Any) -> ModelDescription:
    """Returns the description of `network`, with its `[network]` table and any other `fields`."""
    return ModelDescription(
        network=values,
        parameters=network.count_parameters(),
        inputs=network.inputs,
        mean=tuple(round(value, 6) for value in network.mean.flatten().tolist()),
        std=tuple(round(value, 6) for value in network.std.flatten().tolist()),
        **fields,
    )


def list_networks() -> list[dict[str, Any]]:
    """Returns the name, parameter count, inputs and summary of each network."""
    networks = {name: build_network(name, pretrained=False) for name in NETWORKS}
    return [
        {
            "name": name,
            "kind": "network",
            "parameters": network.count_parameters(),
            "inputs": network.inputs,
            "summary": NETWORKS[name].summary,
        }
        for name, network in networks.items()
    ]
