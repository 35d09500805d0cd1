"""The checkpoints of GFM, and of P3M-Net on ResNet-34 and on ViTAE-S."""

from torch import Tensor

from mattekit.networks.importers.importer import (
    Importer,
    StateDict,
    add_prefixes,
    get_release_settings,
)

# The ImageNet classifier, and the backbone's second copy.
_RESNET_UNUSED = ("resnet.fc.", *(f"encoder{stage}." for stage in range(5)))
_VITAE_CELLS = (2, 2, 12, 2)


def _map_gfm() -> dict[str, str]:
    modules = {"encoder": "resnet", "bridge": "bridge_block"}
    levels = {f"levels.{level}": f"stages.{level}.1" for level in range(3)}
    modules |= add_prefixes("pyramid", "psp_module", levels | {"merge": "bottleneck"})
    for stage, reversed_stage in enumerate(range(4, -1, -1)):
        modules[f"glance.{stage}"] = f"decoder{reversed_stage}_g"
        modules[f"focus.{stage}"] = f"decoder{reversed_stage}_f"
        modules[f"spreads.{stage}"] = f"psp{reversed_stage}"
    return modules


def _map_p3m_decoder() -> dict[str, str]:
    """mattekit numbers the stages upwards from the deepest, and the authors downwards."""
    names = {"wide_head": "decoder_final_g", "near_head": "decoder_final_l"}
    merge = {"merge.0": "conv1", "merge.1": "bn1"}
    bipartite = merge | {"own": "transform1", "other": "transform2"}
    for i in range(5):
        names |= {f"wide.{i}": f"decoder{4 - i}_g", f"near.{i}": f"decoder{4 - i}_l"}
    for i in range(4):
        names |= add_prefixes(f"joins.{i}", f"tfi_{3 - i}", merge | {"project": "transform"})
    for i in range(3):
        names |= add_prefixes(f"shallow.{i}", f"sbfi_{2 - i}", bipartite)
        names |= add_prefixes(f"deep.{i}", f"dbfi_{2 - i}", bipartite)
        names[f"sides.{i}"] = f"dbfi_{2 - i}.conv2"
    return names


def _map_p3m() -> dict[str, str]:
    encoder = {"stem.0": "conv1", "stem.1": "bn1"}
    encoder |= {f"stages.{stage}": f"layer{stage}" for stage in range(1, 5)}
    decoder = {f"decoder.{key}": value for key, value in _map_p3m_decoder().items()}
    return add_prefixes("encoder", "resnet", encoder) | decoder


def _map_vitae() -> dict[str, str]:
    stem = {"stem.0": "proj1", "stages.0.0": "proj2", "stages.1.0": "proj3", "stages.1.1": "norm"}
    modules = add_prefixes("encoder", "encoder.layers.0.RC", stem)
    for stage, cell_count in enumerate(_VITAE_CELLS):
        prefix, target = f"encoder.stages.{stage + 1}", f"encoder.layers.{stage}"
        offset = 1 if stage else 2
        cell = {
            "attend.0": "norm1",
            "attend.1.read": "attn.qkv" if stage else "attn.kqv",
            "attend.1.write": "attn.proj",
            "attend.1.directions": "attn.w",
            "convolve": "PCM",
            "mix.0": "norm2",
            "mix.1": "mlp.fc1",
            "mix.3": "mlp.fc2",
        }
        for index in range(cell_count):
            modules |= add_prefixes(f"{prefix}.{offset + index}", f"{target}.NC.{index}", cell)
        modules[f"{prefix}.{offset + cell_count}"] = f"encoder.layers.{stage + 1}.RC.norm"
        if stage:
            modules[f"{prefix}.0"] = f"{target}.RC.linear"
    return modules | add_prefixes("decoder", "decoder", _map_p3m_decoder())


def _to_vitae_shape(key: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    if key.endswith(".RC.linear.weight"):  # a 1×1 convolution in mattekit
        return shape[:2]
    return (1, *shape) if key.endswith(".attn.w") else shape


def _reorder_qkv(key: str, tensors: StateDict) -> Tensor:
    """Reorders the Performer's projection from (key, query, value) to query first."""
    if ".attn.kqv." not in key:
        return tensors[key]
    return tensors[key].unflatten(0, (3, -1))[[1, 0, 2]].flatten(0, 1)


GFM = Importer(
    _map_gfm(),
    marker_key="psp_module.bottleneck.weight",
    inference="hybrid-3-2",
    terms="Those of GFM's authors and of its training data.",
    unused_prefixes=_RESNET_UNUSED,
    get_settings=get_release_settings,
)
P3M = Importer(
    _map_p3m(),
    marker_key="tfi_3.transform.weight",
    inference="hybrid-2-1",
    terms="Those of P3M-Net's authors and of P3M-10k.",
    unused_prefixes=_RESNET_UNUSED,
    get_settings=get_release_settings,
)
VITAE = Importer(
    _map_vitae(),
    marker_key="encoder.layers.0.RC.proj1.weight",
    inference="hybrid-2-1",
    terms="Those of P3M-Net's authors and of P3M-10k.",
    unused_prefixes=(
        "encoder.head.",
        *(f"encoder.layers.0.NC.{cell}.attn.norm1." for cell in (0, 1)),
    ),
    get_settings=get_release_settings,
    convert_tensor=_reorder_qkv,
    to_checkpoint_shape=_to_vitae_shape,
    optional_suffixes=(".attn.w",),  # random features, which the authors resample at each start
)
