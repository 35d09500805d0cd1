"""Reading the records of manifest version 1, which held one digest of all settings."""

from typing import Any

from mattekit.batch.naming import Record
from mattekit.core.digests import combine_digests, compute_file_digest
from mattekit.matting.options import CutoutOptions

# Only this level can be reproduced: the others ran a bundled refiner that has since changed.
_FAST_PRESET = "Preset(model='student', size=320, roi_below=0, refinement=None, key_interval=1)"


def compute_legacy_digests(
    settings: dict[str, Any], options: CutoutOptions, background: object
) -> set[str]:
    """Returns the digests that version 1 may have stored for the same models and options.

    Args:
        settings: The result of `describe_settings`.
        options: The options that it describes.
        background: The value of `background` as the user wrote it.
    """
    levels = ["None"]
    if "quality" in settings:
        subjects = ["people", "any"] if "model_input" in settings else [settings["subject"]]
        levels = [f"({_FAST_PRESET}, {subject!r})" for subject in subjects]
    if options.background and options.background.path:
        background = compute_file_digest(options.background.path)
    framing, margin, format = "None", options.margin or "0", options.format
    if options.framing:
        framing = (
            f"Framing(canvas={options.canvas}, margin={float(margin.rstrip('%'))}, "
            f"percent={'%' in margin}, centre={options.centre}, max_pixels=150000000)"
        )
    points = [f"Point(x={x}, y={y}, keep={keep})" for x, y, keep in options.points]
    output = (
        f"{settings.get('model_input')!r}, {settings.get('model_size')}, "
        f"Selection(box={options.box}, points={str(tuple(points)).replace("'", '')}, "
        f"largest={options.largest}), {{'format': Format(name={format.name!r}, "
        f"media_type={format.media_type!r}, bits={format.bits}, transparent={format.transparent}), "
        f"'only_mask': {options.only_mask}, 'background': {background!r}, 'framing': {framing}, "
        f"'keep_metadata': {options.keep_metadata}, 'depth': {options.depth}}}"
    )
    digests = {combine_digests([f"({settings['model']}, {level}, {output})"]) for level in levels}
    return digests if settings.get("quality", "fast") == "fast" else set()


def upgrade_record(record: Record, digests: list[str]) -> Record:
    """Returns a version 1 `record` in the current form, but with its digest as `settings`.

    Args:
        record: The stored record. One of the current version is returned unchanged.
        digests: Those of the output files that exist now.
    """
    if "output" not in record and not isinstance(record.get("pending"), str):
        return record
    if record.get("pending") == combine_digests(digests):
        return {"outputs": digests}
    is_unedited = record.get("output") == combine_digests(digests)
    return {
        **{key: record[key] for key in ("inputs", "settings", "uncertainty") if key in record},
        "outputs": digests if is_unedited else [""] * record.get("frames", 1),
        "empty": record.get("uncertainty") == 1,
    }
