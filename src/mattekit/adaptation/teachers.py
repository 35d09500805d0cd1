"""Loads the models whose coarse mattes `label` and `adapt` start from."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mattekit.batch.identity import find_weight_files
from mattekit.core.digests import compute_file_digest
from mattekit.core.files import read_bytes
from mattekit.core.validation import PathLike, check_choice, require
from mattekit.formats.reading import Photo
from mattekit.matting.coarse import SUBJECT_OUTPUTS, CoarseMatte, SubjectKind
from mattekit.matting.predictors import create_predictor
from mattekit.matting.presets import PSEUDO_LABELS
from mattekit.runtime.external import ModelInput, ModelOutput, TensorEncoding
from mattekit.runtime.model import load_model
from mattekit.runtime.working_size import WorkingSize


@dataclass(frozen=True)
class Teacher:
    name: str
    identity: dict[str, str]  # the values that determine its outputs, without defaults
    terms: str  # of its licence
    predict: Callable[[Photo], CoarseMatte]


def load_teacher(
    teacher: PathLike,
    device: str = "cpu",
    teacher_input: ModelInput | None = None,
    teacher_output: ModelOutput = "probability",
    teacher_size: int | str | None = None,
    subject: SubjectKind = "people",
) -> Teacher:
    """Loads a bundled model, a run or an ONNX file. `label` documents the arguments."""
    check_choice("subject", subject, tuple(SUBJECT_OUTPUTS))
    encoding = TensorEncoding(teacher_input, teacher_output, "teacher")
    model, name = load_model(teacher, device, 0, encoding), Path(os.path.abspath(teacher)).name
    require(not model.needs_trimap, f"{model.path}: needs a trimap, so cannot be a teacher")
    size = model.description.size if teacher_size is None else teacher_size
    working_size = WorkingSize.parse("teacher_size", size)
    identity = {
        "teacher": hashlib.sha256(read_bytes(model.path)).hexdigest(),
        "teacher_size": str(working_size),
    }
    if normalisation := model.encoding.input:
        identity["teacher_input"] = normalisation
        identity |= {} if teacher_output == "probability" else {"teacher_output": teacher_output}
        name, terms, roi_below = f"{name} ({normalisation} input)", f"Those of {name}.", 0.0
    else:
        encoding.reject_settings(f"{model.path}: normalises its own input")
        identity |= {} if subject == "people" else {"subject": subject}
        terms, roi_below = model.description.terms, PSEUDO_LABELS.roi_below
    if weight_files := list(find_weight_files(model.path)):
        identity["teacher_weights"] = " ".join(map(compute_file_digest, weight_files))
    predictor = create_predictor(model, subject, working_size, roi_below)
    return Teacher(name, identity, terms, predictor.predict)
