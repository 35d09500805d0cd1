"""Converts the record of an adaption from version 1, which mattekit 0.2.0 and 0.3.0 wrote.

That version stored digests in place of values. A digest cannot be inverted, so each is compared
with what it would be for the present command, whose values then replace it.
"""

from dataclasses import replace
from typing import Any

from mattekit.adaptation.record import AdaptionDirectory, AdaptionRecord
from mattekit.adaptation.teachers import Teacher
from mattekit.adaptation.training_set import make_training_recipe
from mattekit.core.files import compute_short_digest
from mattekit.runtime.bundled import list_bundled_models
from mattekit.training.recipe import Recipe
from mattekit.training.run import RunDirectory, diff_settings

# Of the files that 0.2.0 and 0.3.0 bundled: student.safetensors and edges.onnx.
_STUDENT_DIGESTS = ("edead76c99cd6157", "475c596a3d86a021")
_EDGE_MODEL_DIGESTS = (
    "36276eb066709e6c57606d84aa9725160d39c029b6931e13a2a83effcf6e134e",
    "3f4cfd5349a0a98b45acf92785e9b7de8c9148f09999d4ad28e2253f9bc7e036",
)
# The keys whose value in the built-in recipes has changed since 0.2.0.
_CHANGED_DEFAULTS = {
    "freeze_batch_norm",
    "optimizer.rate",
    "optimizer.backbone_rate",
    "optimizer.retain",
}


def migrate_record(
    record: AdaptionRecord,
    directory: AdaptionDirectory,
    identity: dict[str, Any],
    teacher: Teacher,
    recipe: Recipe,
    default_recipe: Recipe,
) -> AdaptionRecord:
    """Returns the record in the present version. Its `job` lacks each value that has changed.

    Args:
        record: A record of version 1.
        directory: The directory that holds it.
        identity: The identity of the present command, as the other arguments are.
        teacher: The teacher.
        recipe: The recipe, without the training set.
        default_recipe: The built-in recipe that `recipe` modifies.
    """
    job, run = record.job, RunDirectory(directory.training)
    if not record.verdict.summary and not run.checkpoint.exists():
        return AdaptionRecord()  # nothing has been learnt
    start_digest = job.get("model weights", "")
    is_bundled_student = identity["model"] == "student" and start_digest in _STUDENT_DIGESTS
    new_keys = ("teacher_output", "teacher_weights")
    teacher_values = [value for key, value in teacher.identity.items() if key not in new_keys]
    teacher_digests = [
        compute_short_digest(f"{edge_model} {' '.join(teacher_values)}{output_range}".encode())
        for edge_model in _EDGE_MODEL_DIGESTS
        for output_range in ("", " matte", " logits", " levels")  # 0.2.0 added an external model's
    ]
    is_same_recipe = True  # a finished adaption's training run may have been deleted
    if run.record.exists():
        stored = run.read_recipe()
        exempt_keys = _CHANGED_DEFAULTS - diff_settings(default_recipe, recipe).keys() | {"start"}
        if is_bundled_student:
            recipe = replace(recipe, network=stored.network, export=stored.export)
        expected = make_training_recipe(recipe, record, directory.training_set)
        is_same_recipe = diff_settings(stored, expected).keys() <= exempt_keys

    is_unchanged = {
        "subject": job.get("subject", "people") == identity["subject"],
        "minutes": job.get("minutes") == identity["minutes"],
        "model": is_bundled_student or start_digest == identity["model"],
        "teacher": job.get("teacher weights") in teacher_digests
        or identity["teacher"]["teacher"] in list_bundled_models(),
        "settings": is_same_recipe,
    }
    for key in ("photos", "check mattes"):
        listing = ascii([tuple(entry) for entry in identity[key]])
        is_unchanged[key] = job.get(key) == compute_short_digest(listing.encode())
    values = {key: value for key, value in identity.items() if is_unchanged.get(key, True)}
    return replace(record, version=AdaptionRecord.version, job=values, start_digest=start_digest)
