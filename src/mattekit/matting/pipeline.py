"""`Pipeline`: the network stages, bound to the models of one `ModelConfig`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mattekit.core.validation import require
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, resize_image
from mattekit.imaging.framing import Window
from mattekit.matting.box import BoxPredictor
from mattekit.matting.coarse import CoarseMatte
from mattekit.matting.config import ModelConfig
from mattekit.matting.predictors import (
    FallbackPredictor,
    Predictor,
    create_predictor,
    resolve_subjects,
)
from mattekit.matting.presets import PRESETS, Preset
from mattekit.matting.refinement import Refiner, refine_to_full_size
from mattekit.runtime.bundled import find_model_file
from mattekit.runtime.external import ExternalModel
from mattekit.runtime.model import Model, load_bundled_model, load_model
from mattekit.runtime.working_size import WorkingSize


@dataclass(frozen=True)
class Pipeline:
    """Thread-safe and picklable. Bundled models load on first use, once in each process."""

    config: ModelConfig
    model: Model | ExternalModel | None = None  # `config.model`, loaded

    @classmethod
    def load(cls, config: ModelConfig) -> Pipeline:
        """Returns the pipeline of `config`, and loads `config.model` if it is set."""
        if config.model is None:
            return cls(config)
        model = load_model(config.model, config.device, config.threads, config.encoding)
        if model.encoding.input is None:
            config.encoding.reject_settings(f"{model.path}: normalises its own input")
        return cls(config, model)

    @property
    def preset(self) -> Preset:
        return PRESETS[self.config.quality]

    def reconfigure(self, **changes: Any) -> Pipeline:
        """Returns a pipeline with another `quality` or `subject` that shares the loaded model."""
        return replace(self, config=replace(self.config, **changes))

    def configure_for_video(self) -> Pipeline:
        """Resolves "auto" to "people", since a choice for each frame could change within a shot."""
        return self.reconfigure(subject="people") if self.config.subject == "auto" else self

    def limit_threads(self, threads: int) -> Pipeline:
        """Returns a pipeline that uses `threads` threads a photo, unless its config sets them."""
        if self.config.threads or not threads:
            return self
        model = self.model and self.model.limit_threads(threads)
        return Pipeline(replace(self.config, threads=threads), model)

    def check_model(self, with_trimap: bool = False) -> None:
        """Raises if `config.model` cannot do the work. Loads no bundled model."""
        if model := self.model:
            problem = "takes no trimap" if with_trimap else "needs a trimap"
            require(model.needs_trimap == with_trimap, f"{model.path}: this model {problem}")
            if not with_trimap:
                resolve_subjects(model, self.config.subject)

    def load_models(self, with_trimap: bool = False, with_fallback: bool = True) -> None:
        """Loads the bundled models that a photo would otherwise wait for."""
        if with_trimap:
            self.load_trimap_refiner()
            return
        self.load_predictor()
        if with_fallback:
            for name in self._list_bundled_predictors():
                self._load_bundled_predictor(name)
        if self.preset.refinement:
            self._load_refiner(self.preset.refinement.model)

    def list_model_files(self, with_trimap: bool = False) -> list[Path]:
        """Returns the ONNX files that can determine a matte."""
        if with_trimap:
            names = [] if self.model else ["trimap"]
        else:
            names = self._list_bundled_predictors()
            names += [self.preset.refinement.model] if self.preset.refinement else []
        paths = [find_model_file(name, ".onnx") for name in names]
        return [self.model.path, *paths] if self.model else paths

    def load_predictor(self) -> Predictor:
        if self.model:
            self.check_model()
            size = self.config.parse_size()
            return create_predictor(self.model, self.config.subject, size, self.preset.roi_below)
        name, *fallback = self._list_bundled_predictors()
        predictor = self._load_bundled_predictor(name)
        if fallback:
            return FallbackPredictor(predictor, lambda: self._load_bundled_predictor(*fallback))
        return predictor

    def load_box_predictor(self, photo: Photo, window: Window) -> Predictor:
        """Returns the predictor for the crop of `photo` at `window`, which may be all of it."""
        predictor, subject = self.load_predictor(), self.config.subject
        subjects = resolve_subjects(self.model, subject) if self.model else (subject,)
        if subjects == ("any",) or photo.rgb[window].shape == photo.rgb.shape:
            return predictor
        people_predictor = self.reconfigure(subject="people").load_predictor()
        return BoxPredictor(predictor, people_predictor, photo, window)

    def refine_matte(self, photo: Photo, coarse: CoarseMatte) -> Float32Array:
        """Returns the (H, W) matte of the opaque `photo`. An imported model's is only resized."""
        plan = self.preset.refinement
        if plan is None or (self.model and self.model.description.inference != "none"):
            return resize_image(coarse.alpha, *photo.shape)
        return refine_to_full_size(self._load_refiner(plan.model), photo, coarse, plan)

    def load_trimap_refiner(self) -> Refiner:
        self.check_model(with_trimap=True)
        if self.model and self.model.needs_trimap:
            return Refiner(self.model, threads=1)  # type: ignore[arg-type]
        return self._load_refiner("trimap")

    def describe_empty_matte(self) -> str:
        """Returns what to tell the user when the predictor finds nothing."""
        subject, model = self.config.subject, self.model
        if subject != "people" or (model and "subject" not in model.outputs):
            return "no subject was found"
        return "nobody was found; for an animal or an object, set `subject=any`"

    def _list_bundled_predictors(self) -> list[str]:
        """Returns the models in order of use. Only the teacher predicts any subject."""
        if self.model:
            return []
        names = {"people": [self.preset.model], "any": ["teacher"]}
        return names.get(self.config.subject) or list(dict.fromkeys([self.preset.model, "teacher"]))

    def _load_bundled_predictor(self, name: str) -> Predictor:
        model = load_bundled_model(name, self.config.device, self.config.threads)
        size = self.config.parse_size() or WorkingSize(self.preset.size)
        return create_predictor(model, self.config.subject, size, self.preset.roi_below)

    def _load_refiner(self, name: str) -> Refiner:
        return Refiner(load_bundled_model(name, self.config.device, 1), self.config.threads)
