"""The checkpoints of IndexNet and A2U, which share a code base."""

from typing import Any

from torch import Tensor

from mattekit.networks.importers.importer import (
    ADOBE_TERMS,
    Importer,
    StateDict,
    add_prefixes,
    get_release_settings,
)


def _map_context(conv_index: int) -> dict[str, str]:
    """Maps the ASPP, whose separable branches have their 1×1 convolution at `conv_index`."""
    names = {"pooled.1.0": "global_avg_pool.1", "pooled.1.1": "global_avg_pool.2"}
    for index in range(4):
        prefix, target = f"branches.{index}", f"aspp{index + 1}.atrous_conv"
        names[prefix] = target
        names |= add_prefixes(prefix, target, {"3.0": f"{conv_index}", "3.1": f"{conv_index + 1}"})
    return add_prefixes("context", "dconv_pp", names | {"merge.0": "bottleneck_conv"})


def _map_indexnet() -> dict[str, str]:
    modules = {"encoder.0": "layer0", "head": "pred"} | _map_context(3)
    separable = {"conv_dw": "0", "bn1": "1", "conv_pw": "3", "bn2": "4"}
    inverted = {"conv_pw": "0", "bn1": "1", "conv_dw": "3", "bn2": "4", "conv_pwl": "6", "bn3": "7"}
    for stage, block_count in enumerate((1, 2, 3, 4, 3, 3, 1), 1):
        for block in range(block_count):
            names = separable if stage == 1 else inverted
            modules |= add_prefixes(f"encoder.{stage}.{block}", f"layer{stage}.{block}.conv", names)
    for stage in range(7):
        modules[f"decoder.{stage}"] = f"decoder_layer{stage}.dconv"
        for position in range(4):
            modules |= add_prefixes(
                f"indices.{stage}.positions.{position}",
                f"index{stage}.indexnet{position + 1}",
                {"0.0": "0", "0.1": "1", "1": "3"},
            )
    return modules


def _map_a2u() -> dict[str, str]:
    modules = {"stem": "layer0", "head": "pred"} | _map_context(2)
    sampler = {
        "filters.0": "bconv_U.1",
        "filters.1": "bconv_V.1",
        "norms.0": "bnu.0",
        "norms.1": "bnv.0",
        "down": "bconv_DP.1",
        "up": "bconv_UP.1",
    }
    shortcut = {"downsample.0": "proj_conv", "downsample.1": "proj_bn"}
    samplers = ("bilinear0", "bilinear1", "layer2_1.bilinear", "layer3_1.bilinear")
    for index, name in enumerate(samplers):
        modules |= add_prefixes(f"samplers.{index}", name, sampler)
        modules[f"skips.{index}"] = f"short{index}"
        prefix, target = f"decoder.{index}", f"decoder_layer{index + 1}"
        modules |= add_prefixes(
            prefix, target, {"0": "dconv.dep_sep_conv", "1": "dconv1.dep_sep_conv"}
        )
        modules |= add_prefixes(f"{prefix}.0", f"{target}.dconv", shortcut)
    first_block = {
        f"{layer}{n}": f"layer{n}.{layer}{n}" for layer in ("conv", "bn") for n in (1, 2)
    }
    for stage in (1, 2):
        modules |= add_prefixes(f"stages.{stage}.0", f"layer{stage + 1}_1", first_block | shortcut)
    for block in (1, 2, 3):
        modules[f"stages.0.{block - 1}"] = f"layer1.block{block}.convs"
        modules[f"stages.1.{block}"] = f"layer2_2.block{block}.convs"
        modules[f"stages.2.{block}"] = f"layer3_2.block{block}.convs"
    return modules


_A2U_FILTER = "bilinear0.bconv_U.1.weight"


def _get_a2u_settings(tensors: StateDict) -> dict[str, Any]:
    return get_release_settings(tensors) | {"shared": tensors[_A2U_FILTER].shape[:1] == (1,)}


def _convert_inplace_abn(key: str, tensors: StateDict) -> Tensor:
    """Converts the weight of InPlace-ABN to a batch norm scale, |weight| + 1e-5."""
    module, _, leaf = key.rpartition(".")
    is_scale = leaf == "weight" and f"{module}.running_mean" in tensors
    return tensors[key].float().abs() + 1e-5 if is_scale else tensors[key]


INDEXNET = Importer(
    _map_indexnet(),
    marker_key="index0.indexnet1.0.weight",
    inference="resize",
    terms=f"Those of IndexNet's authors: non-commercial use only. {ADOBE_TERMS}",
    get_settings=get_release_settings,
)
A2U = Importer(
    _map_a2u(),
    marker_key=_A2U_FILTER,
    inference="mirror",
    terms=f"Those of A2U's authors. {ADOBE_TERMS}",
    get_settings=_get_a2u_settings,
    convert_tensor=_convert_inplace_abn,
)
