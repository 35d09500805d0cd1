"""The checkpoints of GCA, and of MGM and MatteFormer, which build on its code."""

import torch
from torch import Tensor

from mattekit.networks.importers.importer import ADOBE_TERMS, Importer, StateDict, add_prefixes

_BODY = {"body.0": "conv1", "body.1": "bn1", "body.3": "conv2", "body.4": "bn2"}
_ATTENTION = {"describe": "guidance_conv", "project": "W"}
_POSITION_ROWS = 169  # of a bias table; the prior tokens' rows follow


def _map_encoder() -> dict[str, str]:
    modules: dict[str, str] = {}
    for index, stem in enumerate(("0.0", "0.1", "1.0"), 1):
        modules |= add_prefixes(
            f"encoder.{stem}", "encoder", {"0": f"conv{index}", "1": f"bn{index}"}
        )
    for stage, name in enumerate(("layer1", "layer2", "layer3", "layer_bottleneck"), 1):
        for block in range(4):
            position = block + 1 if stage == 1 else block  # stage 1 begins with a stem layer
            names = _BODY | {"shortcut": "downsample"}
            modules |= add_prefixes(f"encoder.{stage}.{position}", f"encoder.{name}.{block}", names)
    return modules


def _map_decoder() -> dict[str, str]:
    modules = {"skips": "encoder.shortcut"}
    for stage in range(4):
        for block in range(3):
            names = _BODY | {"shortcut": "upsample"}
            modules |= add_prefixes(
                f"decoder.{stage}.{block}", f"decoder.layer{stage + 1}.{block}", names
            )
    return modules | add_prefixes("decoder.4", "decoder", {"0": "conv1", "1": "bn1"})


def _map_progressive_decoder() -> dict[str, str]:
    modules, head = _map_decoder(), {"0.0": "0", "0.1": "1", "1": "3"}
    for scale in (1, 4, 8):
        modules |= add_prefixes(f"heads.{scale}", f"decoder.refine_OS{scale}", head)
    return modules


def _map_gca() -> dict[str, str]:
    modules = _map_encoder() | _map_decoder()
    modules |= add_prefixes("attentions.0", "encoder.gca", _ATTENTION)
    modules |= add_prefixes("attentions.1", "decoder.gca", _ATTENTION)
    return modules | {"guidance": "encoder.guidance_head", "head": "decoder.conv2"}


def _map_mgm() -> dict[str, str]:
    context = {"merge.0": "conv2", "merge.1": "bn2"}
    for index, branch in enumerate([*(f"branches.{n}" for n in range(4)), "pooled.1"], 1):
        context |= {f"{branch}.0": f"aspp{index}", f"{branch}.1": f"aspp{index}_bn"}
    return _map_encoder() | _map_progressive_decoder() | add_prefixes("context", "aspp", context)


def _map_matteformer() -> dict[str, str]:
    names = {f"output_norms.{stage}": f"norm{stage}" for stage in range(4)}
    # mattekit merges patches at the start of a stage; the authors at the end of the previous one.
    names |= {f"layers.{stage + 1}.downsample": f"layers.{stage}.downsample" for stage in range(3)}
    encoder = {"encoder": "encoder"} | add_prefixes("encoder", "encoder", names)
    return encoder | _map_progressive_decoder()


def _reorder_priors(key: str, tensors: StateDict) -> Tensor:
    """Reorders the prior tokens from (unknown, background, foreground) to background first."""
    if not key.endswith(".relative_position_bias_table"):
        return tensors[key]
    positions, priors = tensors[key].tensor_split([_POSITION_ROWS])
    return torch.cat([positions, priors.unflatten(0, (-1, 3))[:, [1, 0, 2]].flatten(0, 1)])


GCA = Importer(
    _map_gca(),
    marker_key="encoder.gca.guidance_conv.weight",
    inference="margin",
    terms=f"Those of GCA's authors. {ADOBE_TERMS}",
)
MGM = Importer(
    _map_mgm(),
    marker_key="aspp.aspp5_bn.weight",
    inference="margin",
    terms=f"Those of MGM's authors: non-commercial use only. {ADOBE_TERMS}",
)
MATTEFORMER = Importer(
    _map_matteformer(),
    marker_key="encoder.layers.0.blocks.0.attn.relative_position_bias_table",
    inference="margin",
    terms=f"Those of MatteFormer's authors. {ADOBE_TERMS}",
    convert_tensor=_reorder_priors,
)
