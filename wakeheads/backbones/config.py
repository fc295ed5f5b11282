"""wekws's config.yaml, in both dialects. Entries that concern only wekws's own loop are ignored."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from wakeheads.backbones.architecture import Architecture, Kind
from wakeheads.errors import InputError
from wakeheads.formats.documents import convert, read_yaml
from wakeheads.frontend.settings import FeatureSettings, WindowType

Size = Annotated[int, Meta(ge=1, le=4096)]
Depth = Annotated[int, Meta(ge=1, le=12)]

OTHER_CRITERIA = {
    "gtc": "see `wakeheads phonemes train`",
    "ctc": "wekws trains CTC models, and `wakeheads keyword` makes a backbone of one",
    "ce": "see `wakeheads commands train`",
}


class FeatureConf(Struct, forbid_unknown_fields=True):
    feature_type: Literal["fbank", "mfcc"] = "fbank"
    num_mel_bins: int | None = None
    num_ceps: int | None = None
    frame_length: float = 25.0
    frame_shift: float = 10.0
    window_type: WindowType = "povey"
    dither: Annotated[float, Meta(ge=0)] = 0.0
    low_freq: Annotated[float, Meta(ge=20, le=20)] = 20.0
    high_freq: Annotated[float, Meta(ge=0, le=0)] = 0.0


class ResampleConf(Struct):
    resample_rate: int = 16_000


class ContextConf(Struct, forbid_unknown_fields=True):
    left: int = 1
    right: int = 1


class ChannelConf(Struct):
    channel: Annotated[int, Meta(ge=0, le=1024)] = 0


class DatasetConf(Struct):
    feats_type: Literal["fbank", "mfcc"] = "fbank"
    fbank_conf: FeatureConf | None = None
    mfcc_conf: FeatureConf | None = None
    feature_extraction_conf: FeatureConf | None = None
    resample_conf: ResampleConf = field(default_factory=ResampleConf)
    singal_channel_conf: ChannelConf = field(default_factory=ChannelConf)  # As wenet spells it.
    context_expansion: bool = False
    context_expansion_conf: ContextConf = field(default_factory=ContextConf)
    frame_skip: int = 1


class BackboneConf(Struct):
    type: str
    ds: bool = False
    num_layers: Depth | None = None
    kernel_size: Annotated[int, Meta(ge=1, le=64)] = 8
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    num_stack: Depth | None = None
    stack_size: Depth | None = None
    causal: bool = True
    left_order: int = 0
    right_order: int = 0
    output_affine_dim: int = 0


class ClassifierConf(Struct):
    type: str


class CmvnConf(Struct):
    cmvn_file: str | None = None
    norm_var: bool = True


class ModelConf(Struct):
    backbone: BackboneConf
    hidden_dim: Size
    input_dim: Size | None = None
    output_dim: Size | None = None
    preprocessing: dict[str, Any] = {}
    cmvn: CmvnConf = field(default_factory=CmvnConf)
    classifier: ClassifierConf | None = None
    activation: Any = None


class _Sections(Struct):
    dataset_conf: DatasetConf
    model: ModelConf
    training_config: dict[str, Any] = {}


class Config:
    """`criterion` is the one that the caller can use, or None for any."""

    def __init__(self, path: Path, criterion: str | None = "max_pooling") -> None:
        self.path = path
        self.raw = read_yaml(path, dict[str, Any])
        sections = convert(self.raw, _Sections, path)
        self.model = sections.model
        self.criterion = _criterion(sections)
        self.channel = sections.dataset_conf.singal_channel_conf.channel
        self.features, self.dither = _front_end(sections.dataset_conf, path)
        if criterion and self.criterion != criterion:
            remedy = "set it under training_config" if criterion == "gtc" else OTHER_CRITERIA.get(self.criterion)
            raise InputError(f"{path}: its criterion is {self.criterion}, not {criterion}; {remedy or 'correct it'}")
        if criterion and self.model.backbone.type == "fsmn":
            raise InputError(f"{path}: an FSMN is trained by wekws, with CTC; use a DS-TCN, TCN, MDTC or GRU")

    @property
    def advice_if_changed(self) -> str:
        if self.criterion == "max_pooling":
            return "for a changed architecture pass --wekws DIR"
        return "wrap a changed architecture in wakeheads.Backbone.from_callable"

    def architecture(self, outputs: int) -> Architecture:
        backbone = self.model.backbone
        sizes = (self.features.dim, self.model.hidden_dim, outputs)
        if backbone.type == "fsmn" and backbone.num_layers and self.model.preprocessing.get("type") == "none":
            taps = backbone.left_order + backbone.right_order
            return Architecture(
                "fsmn", self.features.dim, backbone.output_affine_dim, outputs, backbone.num_layers, taps
            )
        if self.model.preprocessing.get("type", "linear") == "linear" and backbone.causal:
            if backbone.type == "gru" and backbone.num_layers:
                return Architecture("gru", *sizes, backbone.num_layers)
            if backbone.type == "tcn" and backbone.num_layers:
                kind: Kind = "ds_tcn" if backbone.ds else "tcn"
                return Architecture(kind, *sizes, backbone.num_layers, backbone.kernel_size)
            if backbone.type == "mdtc" and backbone.stack_size and backbone.num_stack:
                return Architecture("mdtc", *sizes, backbone.stack_size, backbone.kernel_size, backbone.num_stack)
        stock = "an FSMN, or a causal DS-TCN, TCN, MDTC or GRU with linear preprocessing"
        raise InputError(f"{self.path}: does not describe {stock}; {self.advice_if_changed}")


def find_config(given: Path | None, checkpoint: Path) -> Config | None:
    """The named config, or else the config.yaml beside the checkpoint, if any."""
    path = given or checkpoint.with_name("config.yaml")
    return Config(path, criterion=None) if given or path.is_file() else None


def _criterion(sections: _Sections) -> str:
    """wekws's model ignores the stated criterion. Without a sigmoid, its outputs are tokens or classes."""
    stated = str(sections.training_config.get("criterion", "max_pooling"))
    classifier = sections.model.classifier
    if classifier and classifier.type != "identity":
        return "ce"
    if stated != "gtc" and (classifier or sections.model.activation):
        return "ctc"
    return stated


def _front_end(data: DatasetConf, path: Path) -> tuple[FeatureSettings, float]:
    """The settings, and the dither for training. The two dialects have different defaults."""
    conf = data.mfcc_conf if data.feats_type == "mfcc" else data.fbank_conf
    kind, bins, ceps = data.feats_type, 23, 40
    if conf is None and (conf := data.feature_extraction_conf):
        kind, ceps = conf.feature_type, 80
        bins = 80 if kind == "mfcc" else 23
    if conf is None:
        raise InputError(f"{path}: dataset_conf has no {kind}_conf or feature_extraction_conf; add one")
    settings = {
        "kind": kind,
        "num_mel_bins": conf.num_mel_bins or bins,
        "num_ceps": (conf.num_ceps or ceps) if kind == "mfcc" else 0,
        "sample_rate": data.resample_conf.resample_rate,
        "frame_length": conf.frame_length,
        "frame_shift": conf.frame_shift,
        "window_type": conf.window_type,
        "left_context": data.context_expansion_conf.left if data.context_expansion else 0,
        "right_context": data.context_expansion_conf.right if data.context_expansion else 0,
        "frame_skip": max(data.frame_skip, 1),
    }
    return convert(settings, FeatureSettings, path), conf.dither
