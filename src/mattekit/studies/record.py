"""A study's record: its protocol, and the values that a resume must repeat. See docs/formats.md."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mattekit.adaptation.inputs import find_inputs
from mattekit.core.files import read_json, remove_paths
from mattekit.core.settings import parse_settings
from mattekit.core.store import write_json
from mattekit.core.validation import require
from mattekit.studies.grid import Protocol
from mattekit.studies.plan import StudyRequest, check_overrides
from mattekit.studies.scoring import TestSet

STUDY_VERSION = 2
RECORD_NAME = "study.json"
_VERSION_1_STUDENT_SIZE = 320


def load_protocol(request: StudyRequest) -> Protocol:
    """Returns the protocol of the runs in `request.output`, or else that of a new study."""
    study, scale = request.study, request.scale
    settings = dict(study.settings[scale])
    if scale == "paper" and request.tests:  # the papers train on all of their training sets
        settings["data.validation"] = 0
    protocol = Protocol(settings, dict(study.row_settings.get(scale, {})))
    if not _has_runs(request.output):
        check_overrides(request)
        return protocol
    record = read_json(request.output / RECORD_NAME, STUDY_VERSION)
    _require_same_values(request.output, record, {"study": request.name, "scale": scale})
    if record["version"] == 1:
        return _migrate_protocol(record, protocol)
    return parse_settings(Protocol, record.get("protocol"), "protocol")


def _migrate_protocol(record: dict[str, Any], default: Protocol) -> Protocol:
    """Version 1 stored a protocol's number, which is 2 from mattekit 0.3.0 and absent in 0.2.0."""
    settings = {
        key: value for key, value in default.settings.items() if key in record.get("settings", {})
    }
    if record.get("protocol") == 2:
        return replace(default, settings=settings)
    return Protocol(settings, {}, composites_per_foreground=12, max_composites=200)


def write_record(request: StudyRequest, protocol: Protocol, tests: dict[str, TestSet]) -> None:
    """Raises if `request` contradicts existing runs. Each run checks its own data."""
    path = request.output / RECORD_NAME
    overrides = {k: v for k, v in request.overrides.items() if not k.startswith("machine.")}
    unlabelled = find_inputs(request.unlabelled, videos=True) if request.unlabelled else []
    identity: dict[str, Any] = {
        "study": request.name,
        "scale": request.scale,
        "settings": protocol.settings | overrides,
        "unlabelled photos": [photo.name for photo in unlabelled],
        # Test photos are excluded from the unlabelled ones only once, when those are labelled.
        "test sets": sorted(test.digest for test in tests.values()) if unlabelled else [],
    }
    unadapted_scores = request.output.glob("runs/student/none/*/scores-*.json")
    if not _has_runs(request.output):  # the photos and the settings may have changed
        remove_paths(request.output / "taught" / "done", *unadapted_scores)
    else:
        record = read_json(path, STUDY_VERSION)
        _require_same_values(request.output, record, identity)
        if record["version"] == 1 and record["settings"]["export.size"] != _VERSION_1_STUDENT_SIZE:
            remove_paths(*unadapted_scores)  # version 1 scored it at that size, unlike other rows
    write_json(path, {"version": STUDY_VERSION, "protocol": asdict(protocol)} | identity)


def _has_runs(directory: Path) -> bool:
    has_weights = any((directory / "runs").rglob("*.safetensors"))
    return has_weights and (directory / RECORD_NAME).exists()


def _require_same_values(directory: Path, record: dict[str, Any], values: dict[str, Any]) -> None:
    for key, value in json.loads(json.dumps(values)).items():
        require(
            record.get(key) == value,
            f"{directory}: was started with other {key}; repeat that, or choose another directory",
        )
