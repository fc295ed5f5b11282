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


class DatasetConf(Struct):
    feats_type: Literal["fbank", "mfcc"] = "fbank"
    fbank_conf: FeatureConf | None = None
    mfcc_conf: FeatureConf | None = None
    feature_extraction_conf: FeatureConf | None = None
    resample_conf: ResampleConf = field(default_factory=ResampleConf)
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
    classifier: Any = None
    activation: Any = None


class _Sections(Struct):
    dataset_conf: DatasetConf
    model: ModelConf
    training_config: dict[str, Any] = {}


class Config:
    def __init__(self, path: Path, criterion: str = "max_pooling") -> None:
        self.path, self.raw = path, read_yaml(path, dict[str, Any])
        sections = convert(self.raw, _Sections, path)
        self.model, data = sections.model, sections.dataset_conf
        stated = sections.training_config.get("criterion", "max_pooling")
        if stated != criterion and "gtc" in (stated, criterion):
            remedy = "set it under training_config" if criterion == "gtc" else "see `wakeheads phonemes keyword`"
            raise InputError(f"{path}: its criterion is {stated}, not {criterion}; {remedy}")
        if stated != criterion or self.model.backbone.type == "fsmn" or self.model.activation or self.model.classifier:
            cause = "a CTC, FSMN or whole-clip model gives no posterior per frame and keyword"
            raise InputError(f"{path}: {cause}; use a max-pooling DS-TCN, TCN, MDTC or GRU")

        conf = data.mfcc_conf if data.feats_type == "mfcc" else data.fbank_conf
        kind, bins, ceps = data.feats_type, 23, 40
        if conf is None and (conf := data.feature_extraction_conf):
            kind, bins, ceps = conf.feature_type, 80 if conf.feature_type == "mfcc" else 23, 80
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
        self.features, self.dither = convert(settings, FeatureSettings, path), conf.dither

    def architecture(self, outputs: int) -> Architecture:
        backbone = self.model.backbone
        sizes = (self.features.dim, self.model.hidden_dim, outputs)
        if self.model.preprocessing.get("type", "linear") == "linear" and backbone.causal:
            if backbone.type == "gru" and backbone.num_layers:
                return Architecture("gru", *sizes, backbone.num_layers)
            if backbone.type == "tcn" and backbone.num_layers:
                kind: Kind = "ds_tcn" if backbone.ds else "tcn"
                return Architecture(kind, *sizes, backbone.num_layers, backbone.kernel_size)
            if backbone.type == "mdtc" and backbone.stack_size and backbone.num_stack:
                return Architecture("mdtc", *sizes, backbone.stack_size, backbone.kernel_size, backbone.num_stack)
        stock = "a causal DS-TCN, TCN, MDTC or GRU with linear preprocessing"
        raise InputError(f"{self.path}: does not describe {stock}; for other models pass --wekws DIR")
