"""The studies of Ye et al. 2023."""

from collections.abc import Callable, Mapping, Sequence

from mattekit.studies.grid import Overrides, Scale, Study, Variant

# Networks train on the given foregrounds alone, and are scored without the solver.
_COMMON_SETTINGS = {"data.composed.synthetic": 0, "export.reach": 0}
_SETTINGS: Mapping[Scale, Overrides] = {
    "small": _COMMON_SETTINGS
    | {"data.size": 128, "batch": 16, "budget.steps": 1000, "export.size": 1024},
    "paper": _COMMON_SETTINGS | {"export.size": 4096},
}
_STYLES = ("dim", "gca", "triplet", "quadruplet")
_COMP_1K, _AIM, _PPM = "Composition-1k", "AIM-500", "PPM-100"
_TABLES_1_AND_2 = {
    "indexnet": {_COMP_1K: (43.03, 45.19, 38.65, 38.16)},
    "gca": {_COMP_1K: (37.74, 35.16, 31.91, 33.16)},
    "a2u": {_COMP_1K: (36.16, 32.15, 31.52, 30.47)},
    "matteformer": {
        _COMP_1K: (29.29, 23.71, 23.26, 22.60),
        _AIM: (27.28, 28.39, 26.33, 26.65),
        _PPM: (44.58, 41.01, 38.94, 40.22),
    },
}


def _define_variant(name: str, network: str, sad: float | None, **composed: object) -> Variant:
    """`sad` is the paper's on Composition-1k, and `composed` holds keys of `data.composed`."""
    overrides = {f"data.composed.{key}": value for key, value in composed.items()}
    return Variant(name, network, overrides, {_COMP_1K: sad} if sad else {})


def _list_styles(network: str, scale: Scale) -> list[Variant]:
    sads = _TABLES_1_AND_2.get(network, _TABLES_1_AND_2["indexnet"])
    return [
        Variant(style, network, {"data.composed.style": style}, {t: sads[t][index] for t in sads})
        for index, style in enumerate(_STYLES)
    ]


def _list_operators(network: str, scale: Scale) -> list[Variant]:
    style = "gca" if network == "indexnet" else "quadruplet"
    sads = {"gca": {"ncf": 45.19, "rcf": 44.03}, "quadruplet": {"ncf": 32.70, "rcf": 30.47}}
    return [
        _define_variant(f"{style} with {operator}", network, sad, style=style, operator=operator)
        for operator, sad in sads[style].items()
    ]


def _list_pipeline_stages(network: str, scale: Scale) -> list[Variant]:
    unaugmented = {"style": "dim", "augment.enabled": False}
    return [
        _define_variant("nothing", network, 44.87, **unaugmented),
        _define_variant("augmentation", network, 43.03, style="dim"),
        _define_variant("augmentation and rcf", network, 44.03, style="gca"),
        _define_variant("triplet", network, 38.65, style="triplet"),
        _define_variant("quadruplet", network, 38.16, style="quadruplet"),
    ]


def _list_orders(network: str, scale: Scale) -> list[Variant]:
    return [
        _define_variant("quadruplet shuffled", network, 30.47, style="quadruplet", shuffle=True),
        _define_variant("quadruplet ordered", network, 31.56, style="quadruplet", shuffle=False),
        _define_variant("triplet shuffled", network, 31.52, style="triplet", shuffle=True),
        _define_variant("triplet ordered", network, 32.40, style="triplet", shuffle=False),
    ]


def _list_pool_sizes(network: str, scale: Scale) -> list[Variant]:
    return [
        _define_variant(f"{style} on {percent}%", network, None, style=style, pool=percent / 100)
        for percent in (100, 50, 25)
        for style in _STYLES
    ]


def _define_study(
    title: str,
    source: str,
    networks: Sequence[str],
    list_variants: Callable[[str, Scale], Sequence[Variant]],
    note: str,
) -> Study:
    by_scale: Mapping[Scale, Sequence[str]] = {"small": ["trimap-light"], "paper": networks}
    return Study(title, f"Ye et al. 2023, {source}", True, by_scale, list_variants, _SETTINGS, note)


STUDIES = {
    "styles": _define_study(
        "The four composition styles",
        "Tables 1 and 2",
        list(_TABLES_1_AND_2),
        _list_styles,
        "Every style combines with RCF here; the paper's GCA style has NCF. "
        "For a network that the paper lacks, its figures are IndexNet's.",
    ),
    "operators": _define_study(
        "NCF against RCF",
        "Tables 3 and 6",
        ["a2u", "indexnet"],
        _list_operators,
        "Both see the same samples in the same order. The paper's quadruplet figures are A2U's.",
    ),
    "pipeline": _define_study(
        "Each part of the data pipeline",
        "Table 4",
        ["indexnet"],
        _list_pipeline_stages,
        "The paper's figures are IndexNet's. The third row, RCF in the GCA style, is from Table 3.",
    ),
    "order": _define_study(
        "Shuffled against ordered samples",
        "Table 7",
        ["a2u"],
        _list_orders,
        "The paper's figures are A2U's.",
    ),
    "pool": _define_study(
        "Fewer foregrounds",
        "Figure 7",
        ["indexnet"],
        _list_pool_sizes,
        "The paper gives a curve and no figures. It finds the triplet style the most robust.",
    ),
}
