"""The studies of ASSN (Zhang et al. 2022)."""

from collections.abc import Callable, Mapping, Sequence

from mattekit.networks.backbones import FBNETV2
from mattekit.studies.grid import ALL_ROWS, Overrides, Scale, Study, Variant

_SETTINGS: Mapping[Scale, Overrides] = {
    "small": {"data.size": 192, "batch": 8, "budget.steps": 1000, "export.size": 256},
    "paper": {"data.size": 512, "batch": 16, "budget.steps": 40_000, "export.size": 512},
}
_ADAPTION_SETTINGS: Mapping[Scale, Overrides] = {
    "small": {"data.size": 256, "batch": 8, "budget.steps": 300, "export.size": 320},
    "paper": _SETTINGS["paper"],
}
_PPM, _P3M = "PPM-100", "P3M"
_TWO_BACKBONES = {"network.second_backbone": FBNETV2}
_TABLE_3 = {  # PPM-100, SPD, Adobe, Automatic
    "assn": (20.86, 18.21, 21.79, 31.68),
    "gfm": (52.00, 49.69, 77.09, 60.77),
    "p3m": (65.39, 23.57, 28.54, 47.58),
    "mgm": (34.06, 22.02, 25.37, 45.03),
    "vitae": (32.91, 19.27, 25.62, 47.27),
    "spkd": (35.29, 21.31, 26.08, 45.53),
}
_TABLE_4 = {"cbr": 29.93, "cibr": 20.86, "cibr-serial": 20.86, "cir": 35.37, "cbir": 23.18}
_TABLE_5 = {  # before and after adaption
    "assn": (17.59, 2.074),
    "gfm": (66.50, 43.72),
    "p3m": (30.74, 4.520),
    "mgm": (35.21, 5.641),
    "vitae": (23.75, 2.368),
}
_TABLE_6 = {
    "fbnet": 54.25,
    "mobilenet": 60.94,
    "fbnet mobilenet": 42.57,
    "fbnet attention": 50.17,
    "fbnet cibr": 46.82,
    "mobilenet attention": 56.28,
    "mobilenet cibr": 48.67,
    "mobilenet attention cibr": 26.30,
    "fbnet attention cibr": 13.94,
    "fbnet mobilenet cibr": 8.813,
    "fbnet mobilenet attention": 10.72,
    "fbnet mobilenet attention cibr": 2.074,
}


def _make_schedule(rate: float, decay: float, interval: int, epochs: int) -> Overrides:
    """Returns Adam at `rate` for all layers, multiplied by `decay` every `interval` epochs."""
    return {
        "optimizer.rate": rate,
        "optimizer.backbone_rate": rate,
        "optimizer.weight_decay": 0,
        "optimizer.schedule": "step",
        "optimizer.warmup": 0,
        "optimizer.milestones": [epoch / epochs for epoch in range(interval, epochs, interval)],
        "optimizer.decay": decay,
        "budget.epochs": epochs,
    }


_SECTION_4_2 = _make_schedule(0.03, 0.45, 100, 800)
_SECTION_4_3_1 = _make_schedule(0.06, 0.5, 80, 800)
_SECTION_4_4_1 = _make_schedule(0.06, 0.5, 80, 400)
_EQUATION_4 = {"loss.segmentation": 1, "loss.edge": 10, "loss.alpha": 1, "loss.cross_entropy": 0}


def _make_row_settings(
    schedules: Mapping[str, Overrides],
) -> Mapping[Scale, Mapping[str, Overrides]]:
    """Returns the paper's loss for these rows, and at the paper scale also their schedules."""
    return {
        "small": dict.fromkeys(schedules, _EQUATION_4),
        "paper": {row: {**_EQUATION_4, **schedule} for row, schedule in schedules.items()},
    }


def _list_networks(network: str, scale: Scale) -> list[Variant]:
    def get_sads(name: str) -> dict[str, float]:
        return dict(zip((_PPM, "SPD", "Adobe", "Automatic"), _TABLE_3[name], strict=True))

    # The published rates of 1e-5 are for hundreds of epochs.
    higher_rates = {
        "optimizer.rate": 1e-3,
        "optimizer.backbone_rate": 1e-4,
        "optimizer.schedule": "cosine",
    }
    baselines = [name for name in _TABLE_3 if name != "assn"]
    return [Variant(network, network, {}, get_sads("assn"))] + [
        Variant(name, name, higher_rates if scale == "small" else {}, get_sads(name))
        for name in baselines
    ]


def _list_distillation_roles(network: str, scale: Scale) -> list[Variant]:
    return [
        Variant("student", network),
        Variant("teacher", network, _TWO_BACKBONES, {_PPM: 20.91}),
        Variant("guided student", network, {}, {_PPM: 20.86}, teacher="teacher"),
    ]


def _list_norms(network: str, scale: Scale) -> list[Variant]:
    return [
        Variant(norm, network, {"network.norm": norm}, {_PPM: sad})
        for norm, sad in _TABLE_4.items()
    ]


def _list_adaptions(network: str, scale: Scale) -> list[Variant]:
    before, after = _TABLE_5.get(network, _TABLE_5["assn"])
    if network == "student":
        variants = [Variant("none", "adapt-paper", {}, {_P3M: before}, network, is_trained=False)]
    else:
        variants = [Variant("none", network, {}, {_P3M: before})]
    if scale == "paper":
        variants.append(Variant("teacher", "assn-teacher", is_reported=False))
    for name, overrides, sads in (
        ("auxiliary", {"loss.self_adjusting": 0}, {}),
        ("self-adjusting", {"loss.labels": 0}, {}),
        ("both", {}, {_P3M: after}),
    ):
        variants.append(Variant(name, "adapt-paper", overrides, sads, "none", labeller="teacher"))
    return variants


def _list_teacher_parts(network: str, scale: Scale) -> list[Variant]:
    def make_overrides(parts: str) -> Overrides:
        main_backbone = {} if "mobilenet" in parts else {"network.backbone": ""}
        return main_backbone | {
            "network.second_backbone": FBNETV2 if "fbnet" in parts else "",
            "network.attention": "attention" in parts,
            "network.norm": "cibr" if "cibr" in parts else "cbr",
            "network.frozen": 0,
        }

    return [
        Variant(parts, network, make_overrides(parts), {_P3M: sad})
        for parts, sad in _TABLE_6.items()
    ]


def _define_study(
    title: str,
    source: str,
    list_variants: Callable[[str, Scale], Sequence[Variant]],
    note: str,
    schedule: Overrides = _SECTION_4_2,
) -> Study:
    networks: Mapping[Scale, Sequence[str]] = {"small": ["assn-light"], "paper": ["assn"]}
    source, row_settings = f"Zhang et al. 2022, {source}", _make_row_settings({ALL_ROWS: schedule})
    return Study(title, source, False, networks, list_variants, _SETTINGS, note, row_settings)


STUDIES = {
    "portrait-networks": _define_study(
        "ASSN beside five other networks",
        "Table 3",
        _list_networks,
        "All see the same samples, each with its own loss. Two are given more than the photo: "
        "SPKD a trimap from the true matte, and MGM a mask from the bundled student. "
        "SPKD learns without a teacher.",
        _SECTION_4_3_1,
    ),
    "distillation": _define_study(
        "Teacher, student and guided student",
        "section 4.3.3",
        _list_distillation_roles,
        "FBNetV2, the teacher's second backbone, starts from random weights.",
    ),
    "norms": _define_study(
        "CIBR against other normalisations",
        "Table 4",
        _list_norms,
        "cibr is the authors' code and cibr-serial the paper's text; one figure stands for both.",
    ),
    "adaption": Study(
        "The two adaptions, alone and together",
        "Zhang et al. 2022, Table 5",
        False,
        {"small": ["student"], "paper": list(_TABLE_5)},
        _list_adaptions,
        _ADAPTION_SETTINGS,
        "Each is the paper's method alone, scored on photos that it did not adapt on. "
        "At the small scale the teacher is the bundled one.",
        _make_row_settings({"none": _SECTION_4_4_1, "teacher": _SECTION_4_2}),
    ),
    "teacher-parts": _define_study(
        "The teacher's four parts",
        "Table 6",
        _list_teacher_parts,
        "FBNetV2 starts from random weights, and MobileNetV3 from ImageNet's.",
    ),
}
