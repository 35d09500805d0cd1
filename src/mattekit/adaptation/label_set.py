"""Labels photos into a directory that `train` and `compose` read. See docs/formats.md."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from mattekit.adaptation.anonymisation import remove_metadata
from mattekit.adaptation.pseudo_labels import Labeller
from mattekit.adaptation.review import render_review
from mattekit.batch.naming import OutputManifest, normalise_file_name
from mattekit.core.errors import MattekitError, format_error
from mattekit.core.files import (
    ProtectedInputs,
    compute_short_digest,
    read_bytes,
    remove_paths,
    write_bytes,
)
from mattekit.core.settings import parse_settings
from mattekit.core.store import Manifest, lock_directory, stage_files
from mattekit.core.validation import require
from mattekit.data.image_files import list_images
from mattekit.formats.encoding import encode_image
from mattekit.formats.reading import check_same_size, read_matte, read_photo
from mattekit.imaging.arrays import to_float32, to_uint8
from mattekit.imaging.foreground import estimate_foreground

LABELS_VERSION = 2
PARTS = ("image", "alpha", "foreground")


@dataclass(frozen=True)
class LabelRecord:
    """A line of the manifest. The fields are its keys."""

    name: str
    image: str  # the file's name in image/
    doubt: float  # the label's uncertainty, in [0, 1]
    labelled_by: str
    photo: str = ""  # the digest of the photo's file; empty if unknown
    mask: str = ""  # the digest of the mask's file, if there was one
    models: dict[str, str] = field(default_factory=dict)  # see `Labeller.identity`
    written: dict[str, str] = field(default_factory=dict)  # the digest of each part, as written
    digest: str = ""  # version 1 only: of the photo, the mask and the models together


@dataclass(frozen=True)
class _Source:
    """A photo to label, with its mask."""

    path: Path
    content: bytes
    mask_path: Path | None
    mask_content: bytes

    @property
    def digests(self) -> tuple[str, str]:
        """The values of `LabelRecord.photo` and `LabelRecord.mask`."""
        mask_digest = compute_short_digest(self.mask_content) if self.mask_path else ""
        return compute_short_digest(self.content), mask_digest


class LabelSet:
    """Never replaces a matte unless its digest shows that it is as `label` wrote it.

    Attributes:
        outdated: Counts the labels of other models that were kept, by cause: "replaceable" if
            `overwrite` would redo them, else "protected".
    """

    def __init__(self, directory: Path, overwrite: bool) -> None:
        self._directory, self._overwrite = directory, overwrite
        self._manifest = Manifest(directory / "labels.jsonl", LABELS_VERSION)
        self.review, self.outdated = directory / "review.html", Counter[str]()
        if self.review.exists() and not (self._manifest.path.exists() or overwrite):
            raise MattekitError(f"{self.review}: already exists; set `overwrite` to replace it")
        rows = self._manifest.read()
        try:
            self._records = {name: parse_settings(LabelRecord, row) for name, row in rows.items()}
        except (MattekitError, TypeError) as error:
            cause = format_error(error)
            raise MattekitError(f"{self._manifest.path}: is damaged: {cause}") from error
        # A corrected matte may have been saved in another format, so files are found by stem.
        self._paths: dict[str, dict[str, Path]] = {}
        for part in PARTS:
            for path in list_images(directory / part) if (directory / part).exists() else []:
                paths = self._paths.setdefault(normalise_file_name(path.stem), {})
                if part not in paths or self._is_unmodified(part, paths[part]):
                    paths[part] = path

    @classmethod
    @contextmanager
    def open_locked(cls, directory: Path, overwrite: bool = False) -> Iterator[LabelSet]:
        """Locks `directory` and yields its label set. `label` documents `overwrite`."""
        with lock_directory(directory, PARTS):
            yield cls(directory, overwrite)

    def add_photos(
        self, photos: Sequence[Path], labeller: Labeller, masks: Mapping[Path, Path | MattekitError]
    ) -> Iterator[MattekitError | None]:
        """Labels each photo, and yields None or its error, which stops no other photo.

        Args:
            photos: The photos' paths.
            labeller: The models.
            masks: For each photo, its mask or why it has none. Empty if no masks are used.
        """
        inputs = ProtectedInputs([*photos, *(m for m in masks.values() if isinstance(m, Path))])
        owners = OutputManifest(self._directory)
        assigned_names = owners.assign_names(photos, self._paths, self._is_copy_of)
        spellings = {normalise_file_name(name): name for name in self._records}
        for path, assigned_name in zip(photos, assigned_names, strict=True):
            try:
                if isinstance(mask := masks.get(path), MattekitError):
                    raise mask
                source = _Source(path, read_bytes(path), mask, read_bytes(mask) if mask else b"")
                name = spellings.get(normalise_file_name(assigned_name), assigned_name)
                if name in self._records and self._records[name].digest:
                    self._records[name] = _migrate_record(self._records[name], source, labeller)
                parts = self._select_parts(name, source, labeller, inputs)
                label = None if parts is None else self._make_label(name, source, labeller, parts)
                owners.record_owner(path, assigned_name)
                if label:
                    self._write_label(*label)
            except MattekitError as error:
                yield error
            else:
                yield None

    def _select_parts(
        self, name: str, source: _Source, labeller: Labeller, inputs: ProtectedInputs
    ) -> list[str] | None:
        """Returns the parts to write, or None if the label and its record need no change."""
        record, paths = self._records.get(name), self._find_parts(name)
        parts = {part for part in PARTS if part not in paths}
        if not paths:
            return list(PARTS)
        changed_input = self._find_changed_input(name, source)
        if changed_input or record is None:
            for path in paths.values():
                inputs.check_output(path, overwrite=True)
        if record is None:  # its line of the manifest was lost, or the files are not ours
            require(
                not changed_input,
                f"{next(iter(paths.values()))}: was not made from {source.path}, and is kept; "
                "move it, or choose another directory",
            )
            return [part for part in PARTS if part in parts]
        if not (changed_input or parts) and record.models == labeller.identity:
            return None

        # A matte without a digest may have been corrected, so it is protected too.
        protected = [
            part
            for part, path in paths.items()
            if (part == "alpha" or part in record.written) and not self._is_unmodified(part, path)
        ]
        if changed_input and protected:
            verb = "has" if protected[0] in record.written else "may have"
            raise MattekitError(
                f"{changed_input}: has changed, but {paths[protected[0]]} {verb} been corrected, "
                "so its label is kept; to redo it, remove that file and set `overwrite`; "
                "to add it, rename it"
            )
        if changed_input:
            advice = "set `overwrite` to redo it (corrected mattes are kept)"
            require(
                self._overwrite, f"{changed_input}: has changed since it was labelled; {advice}"
            )
            return list(PARTS)
        if "alpha" in paths and record.models != labeller.identity:
            if self._overwrite and not protected:
                parts.add("alpha")
            else:
                self.outdated["protected" if protected else "replaceable"] += 1
        if "alpha" in parts and "foreground" not in protected:
            parts.add("foreground")
        for part in paths.keys() & parts:
            inputs.check_output(paths[part], overwrite=True)
        return [part for part in PARTS if part in parts] or None

    def _find_changed_input(self, name: str, source: _Source) -> Path | None:
        """Returns the photo or the mask, if it is not the one that was labelled."""
        record = self._records.get(name)
        if record is None or not record.photo:
            return None if self._is_copy_of(source.path, name) else source.path
        photo_digest, mask_digest = source.digests
        if record.photo != photo_digest:
            return source.path
        return None if record.mask == mask_digest else source.mask_path or source.path

    def _make_label(
        self, name: str, source: _Source, labeller: Labeller, parts: Sequence[str]
    ) -> tuple[LabelRecord, dict[str, bytes]]:
        """Returns the label's record, and the content of each of `parts`."""
        photo, record = read_photo(source.content, str(source.path)), self._records.get(name)
        contents, paths = dict[str, bytes](), self._find_parts(name)
        contents["image"], suffix = remove_metadata(source.content, source.path)
        if record is None or "alpha" in parts:
            mask = read_matte(source.mask_path) if source.mask_path else None
            if mask is not None:
                check_same_size(str(source.mask_path), mask.shape, str(source.path), photo.shape)
            label = labeller.label_photo(photo, mask)
            author = labeller.name if "alpha" in parts else "an earlier run"
            # The digest of a part that is kept is kept too, since it reveals a correction.
            written = {"image": compute_short_digest(contents["image"])}
            written |= record.written if record else {}
            record = LabelRecord(
                name, "", label.uncertainty, author, *source.digests, labeller.identity, written
            )
        if "alpha" in parts:
            contents["alpha"] = encode_image(matte := to_uint8(label.alpha))
        else:
            matte = read_matte(paths["alpha"], is_prediction=True)
            check_same_size(str(paths["alpha"]), matte.shape, str(source.path), photo.shape)
        if "foreground" in parts:
            foreground = estimate_foreground(photo.to_srgb(), to_float32(matte))
            contents["foreground"] = encode_image(foreground)
        contents = {part: contents[part] for part in parts}
        written = record.written | {part: compute_short_digest(contents[part]) for part in parts}
        image = name + suffix if "image" in parts else paths["image"].name
        return replace(record, image=image, written=written), contents

    def _write_label(self, record: LabelRecord, contents: Mapping[str, bytes]) -> None:
        """Removes the old files before the record changes, so no interruption mixes old and new."""
        paths = {part: self._directory / part / f"{record.name}.png" for part in PARTS}
        paths["image"] = self._directory / "image" / Path(record.image).name
        with stage_files({paths[part]: content for part, content in contents.items()}):
            old_paths = self._find_parts(record.name)
            matte = old_paths.get("alpha", paths["alpha"])
            if "alpha" in contents and matte.exists() and not self._is_unmodified("alpha", matte):
                raise MattekitError(f"{matte}: was corrected during this run, and is kept")
            remove_paths(
                *(old_paths[part] for part in reversed(list(contents)) if part in old_paths)
            )
            self._manifest.append(_serialise_record(record))
            self._records[record.name] = record
            new_paths = {part: paths[part] for part in contents}
            self._paths[normalise_file_name(record.name)] = old_paths | new_paths

    def _find_parts(self, name: str) -> dict[str, Path]:
        """Returns the label's files that exist, by part."""
        paths = self._paths.get(normalise_file_name(name), {})
        return {part: path for part, path in paths.items() if path.exists()}

    def _is_unmodified(self, part: str, path: Path) -> bool:
        digests = self._records[path.stem].written if path.stem in self._records else {}
        return digests.get(part) == compute_short_digest(read_bytes(path))

    def _is_copy_of(self, photo: Path, name: str) -> bool:
        if (path := self._find_parts(name).get("image")) and photo.is_file():
            with suppress(MattekitError):  # an unreadable photo has no copy
                copy, content = read_bytes(path), read_bytes(photo)
                return copy == content or copy == remove_metadata(content, photo)[0]
        return False

    @property
    def ranked(self) -> list[LabelRecord]:
        """The records, the most uncertain first."""
        return sorted(self._records.values(), key=lambda record: (-record.doubt, record.name))

    def write_ranking(self) -> list[LabelRecord]:
        """Rewrites the manifest and the review page, and returns the complete labels, ranked."""
        paths = {name: self._find_parts(name) for name in self._records}
        records = [record for record in self.ranked if paths[record.name]]
        complete = [record for record in records if len(paths[record.name]) == len(PARTS)]
        if records:
            self._manifest.rewrite(map(_serialise_record, records))
            page = render_review([(r.name, r.doubt, paths[r.name]) for r in complete])
            write_bytes(self.review, page.encode(errors="replace"))
        return complete


def _serialise_record(record: LabelRecord) -> dict[str, object]:
    return {key: value for key, value in asdict(record).items() if value or key != "digest"}


def _migrate_record(record: LabelRecord, source: _Source, labeller: Labeller) -> LabelRecord:
    """Replaces the combined digest of version 1 by the present values, if it is their digest."""
    inputs = source.content + source.mask_content + labeller.fingerprint.encode()
    if record.digest != compute_short_digest(inputs):
        return replace(record, photo=record.photo or record.written.get("image", ""))
    photo, mask = source.digests
    return replace(record, photo=photo, mask=mask, models=labeller.identity, digest="")
