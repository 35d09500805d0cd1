"""The schema of a recipe. docs/training.md describes every key."""

from dataclasses import dataclass, field
from typing import Any, Literal

from mattekit.core.validation import require
from mattekit.data.augmentation import Augmentation
from mattekit.data.portraits import PortraitAugmentation, PortraitSettings
from mattekit.data.rendering import Operator
from mattekit.data.styles import Style
from mattekit.training.arguments import TorchDevice

RECIPE_VERSION = 1

Similarity = Literal["spatial", "channel", "batch"]


@dataclass(frozen=True)
class PhotoSet(PortraitSettings):
    path: str = ""
    labels: str = ""  # a directory of mattes, if `path` contains only photos
    hold_out: bool = True  # if false, no file of this set is held out for validation

    def __post_init__(self) -> None:
        require(bool(self.path), "every entry of data.sets needs a path")
        require(self.choke >= 0, "data.sets.choke cannot be negative")
        require(self.weight > 0, "data.sets.weight must be above 0")
        require(0 < self.zoom[0] <= self.zoom[1], "data.sets.zoom must be [low, high], above 0")


@dataclass(frozen=True)
class ForegroundSet:
    path: str = ""
    labels: str = ""
    repeat: int = 1  # how often each foreground occurs in the pool
    choke: float = 0.0  # erosion of each matte, in pixels
    hair: Literal["keep", "grow"] = "keep"  # `grow` adds different strands to each repeat
    hold_out: bool = True

    def __post_init__(self) -> None:
        require(bool(self.path), "every entry of data.composed.foregrounds needs a path")
        require(self.repeat >= 1, "data.composed.foregrounds.repeat must be at least 1")
        require(self.choke >= 0, "data.composed.foregrounds.choke cannot be negative")


@dataclass(frozen=True)
class CompositionSettings:
    foregrounds: tuple[ForegroundSet, ...] = ()
    pool: float = 1.0  # the fraction of the training foregrounds that is used
    synthetic: int = 0  # synthetic foregrounds added to the pool
    textures: tuple[str, ...] = ()  # directories of photos that texture them
    share: float = 0.5  # the fraction of composites among all samples, if there are photos too
    style: Style = "quadruplet"
    operator: Operator = "rcf"
    shuffle: bool = True
    count: int = 0  # samples per plan; 0 for 100 per foreground
    augment: Augmentation = field(default_factory=Augmentation)

    def __post_init__(self) -> None:
        require(0 < self.pool <= 1, "data.composed.pool must be above 0, and at most 1")
        require(0 <= self.share <= 1, "data.composed.share must be from 0 to 1")
        require(min(self.synthetic, self.count) >= 0, "data.composed: counts cannot be negative")


@dataclass(frozen=True)
class DataSettings:
    root: str = "."  # the base of this table's relative paths
    sets: tuple[PhotoSet, ...] = ()
    backgrounds: str = ""
    size: int = 512
    validation: float = 0.1
    leaning: float = 0.0  # probability of a soft trimap around a degraded matte, for refiners
    echo: int = 1  # how many steps use each loaded batch, for a device faster than its loader
    augment: PortraitAugmentation = field(default_factory=PortraitAugmentation)
    composed: CompositionSettings = field(default_factory=CompositionSettings)

    def __post_init__(self) -> None:
        require(self.size >= 64 and self.size % 32 == 0, "data.size must be 64, 96, 128, ...")
        require(1 <= self.echo <= 16, "data.echo must be from 1 to 16")
        require(0 <= self.leaning <= 1, "data.leaning must be from 0 to 1")
        require(0 <= self.validation < 1, "data.validation must be at least 0 and below 1")


@dataclass(frozen=True)
class LossSettings:
    segmentation: float = 1.0  # the three weights of ASSN's Equation 4
    edge: float = 10.0
    alpha: float = 1.0
    cross_entropy: float = 0.0  # not in the paper; annealed to 0 during training
    guidance: float = 1.0  # weight of the distillation from a teacher's outputs
    labels: float = 1.0  # weight of all supervised terms
    self_adjusting: float = 0.0  # weight of ASSN's Equation 5
    doubt: float = 0.0  # uncertainty weighting: a pixel's weight is 1 − doubt × uncertainty
    soft_region: float = 0.3  # weight of the soft region's cross-entropy, if the network has one
    overlap: float = 0.0  # weight of the error divided by the subject's area
    own: bool = True  # if false, every portrait network uses ASSN's loss
    similarities: tuple[Similarity, ...] = ("spatial", "channel")  # that SPKD distils

    def __post_init__(self) -> None:
        weights = [value for value in vars(self).values() if not isinstance(value, tuple)]
        require(min(weights) >= 0, "the weights under [loss] cannot be negative")
        require(self.doubt <= 1, "loss.doubt must be from 0 to 1")


@dataclass(frozen=True)
class OptimizerSettings:
    rate: float = 1e-3
    backbone_rate: float = 1e-4
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    muon: bool = False  # in place of AdamW, for the layers that start from random weights
    clip: float = 0.0  # the maximum gradient norm; 0 for no limit
    clip_entries: float = 0.0  # the maximum absolute value of a gradient element; 0 for no limit
    adaptive_clip: bool = False  # GCA's rule: at most twice the norm's running mean
    schedule: Literal["cosine", "step"] = "cosine"
    warmup: float = 0.02  # this and the milestones are fractions of the budget
    milestones: tuple[float, ...] = ()
    decay: float = 0.1
    retain: float = 0.0  # the weight of `start` in a final interpolation with the trained weights

    def __post_init__(self) -> None:
        for name in ("rate", "backbone_rate", "weight_decay", "clip", "clip_entries", "decay"):
            require(getattr(self, name) >= 0, f"optimizer.{name} cannot be negative")
        require(0 <= self.retain < 1, "optimizer.retain must be from 0 to under 1")
        has_both = self.clip_entries and (self.clip or self.adaptive_clip)
        require(not has_both, "optimizer.clip_entries cannot be combined with a limit on the norm")
        for value in (self.warmup, *self.milestones, *self.betas):
            require(0 <= value < 1, "optimizer.warmup, milestones and betas must be from 0 to 1")


@dataclass(frozen=True)
class Budget:
    """Training ends when the first nonzero limit is reached."""

    steps: int = 0
    minutes: float = 0.0
    epochs: int = 0

    def __post_init__(self) -> None:
        limits = [value for value in vars(self).values() if value]
        require(min(limits, default=0) > 0, "[budget] needs steps, minutes or epochs, above 0")


@dataclass(frozen=True)
class MachineSettings:
    """Execution settings, which may change when a run resumes."""

    device: TorchDevice = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool = False  # use `torch.compile`, which takes minutes and can speed up a GPU
    workers: int = -1  # loader processes; -1 for automatic
    cache_megabytes: int = 2048
    check_files: bool = True  # decode every file before the first step
    checkpoint_minutes: float = 2.0
    validation_minutes: float = 10.0

    def __post_init__(self) -> None:
        require(self.cache_megabytes >= 0, "machine.cache_megabytes cannot be negative")


@dataclass(frozen=True)
class ExportSettings:
    size: int = 0  # the working size of `model.onnx`; 0 for data.size
    reach: int = 0  # see `ModelDescription.reach`
    terms: str = "Those of the data and the pretrained backbone that it was trained from."

    def __post_init__(self) -> None:
        require(self.size == 0 or 32 <= self.size <= 4096, "export.size must be from 32 to 4096")


@dataclass(frozen=True)
class Recipe:
    version: int = RECIPE_VERSION
    seed: int = 0
    batch: int = 8  # over all processes
    sync_batch_norm: bool = False  # compute batch statistics over all GPUs
    freeze_batch_norm: bool = False  # keep the initial running statistics
    start: str = ""  # a run or bundled model whose weights training starts from
    teacher: str = ""  # a run whose outputs guide the network
    network: dict[str, Any] = field(default_factory=lambda: {"name": "assn"})
    data: DataSettings = field(default_factory=DataSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    budget: Budget = field(default_factory=lambda: Budget(steps=10_000))
    machine: MachineSettings = field(default_factory=MachineSettings)
    export: ExportSettings = field(default_factory=ExportSettings)

    def __post_init__(self) -> None:
        require(self.batch >= 2, "batch must be at least 2, for batch norm")
        require(0 <= self.seed < 2**32, "seed must be from 0 to 4294967295")

    @property
    def working_size(self) -> int:
        return self.export.size or self.data.size
