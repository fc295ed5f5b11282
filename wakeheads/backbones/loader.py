"""The one loader: a checkpoint and whatever describes it, to something that runs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wakeheads.backbones.architecture import CLIP_CLASSIFIER_OUTPUT, infer_architecture
from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.checkpoint import OWN_CONFIG, Checkpoint
from wakeheads.backbones.config import Config, find_config
from wakeheads.backbones.engines.compiled import CompiledEngine, Readout
from wakeheads.backbones.engines.interface import Engine
from wakeheads.backbones.layer_file import read_layer_file
from wakeheads.backbones.probe import behaviour_digest, digest_of, probe_outputs
from wakeheads.backbones.typed_keywords import Tokens, chain_trellis, spell_keywords
from wakeheads.data.keywords import Dictionary, find_dictionary
from wakeheads.errors import InputError
from wakeheads.formats.user_code import run_user_file

log = logging.getLogger(__name__)

MOST_UNNAMED_KEYWORDS = 12  # More outputs than this, with no config or dictionary to say so, are likelier tokens.
SAME_NETWORK = 1e-3  # Rounding moves outputs by under a hundredth of this, and another dilation by far more.


def load_backbone(
    checkpoint: str | Path,
    config: str | Path | None = None,
    dictionary: str | Path | None = None,
    wekws: str | Path | None = None,
    gpu: int = -1,
    pin_memory: bool = False,
    keywords: Sequence[str] = (),
) -> Backbone:
    """A wekws checkpoint, a layer file (.npz), or a Python file (.py) that sets `backbone`.

    Without `config`, a config.yaml beside the checkpoint is used if there is one. `wekws` is a checkout whose
    code builds the model, and `gpu` is a GPU's number. A CTC model needs typed `keywords`, and its `dictionary`
    holds tokens.
    """
    path = Path(checkpoint)
    config, dictionary, wekws = (Path(name) if name else None for name in (config, dictionary, wekws))
    if path.suffix in (".py", ".npz"):
        if config or wekws or gpu >= 0 or keywords:
            raise InputError(f"{path}: is not a wekws checkpoint; leave out --config, --wekws and --gpu")
        backbone = _load_own_format(path, dictionary)
        if backbone.dictionary.path != path:
            log.info("%s: %s", path, _describe(backbone.dictionary))
        return backbone

    weights = Checkpoint(path)
    conf = find_config(config, path)
    if keywords:
        typed = [keywords] if isinstance(keywords, str) else keywords
        found, _ = type_keywords(weights, conf, dictionary, typed)
    else:
        _check_gives_keywords(weights, conf)
        found = find_dictionary(dictionary, path)
    backbone = _build(weights, conf, found, wekws, gpu, pin_memory)
    if conf is None:
        _check_is_not_ctc(backbone, weights)
    taken = f"config {conf.path}" if conf else f"no config, so {backbone.front_end}, and variance normalisation"
    log.info("%s: %s; %s", path, taken, _describe(found))
    return backbone


def type_keywords(
    weights: Checkpoint, conf: Config | None, token_file: Path | None, typed: Sequence[str]
) -> tuple[Dictionary, dict[str, list[str]]]:
    """Set a CTC checkpoint's keywords. Returns their dictionary, and how each was spelled."""
    if conf is None:
        raise InputError(f"{weights.path}: typed keywords need the model's config; pass --config")
    if conf.criterion != "ctc":
        remedy = "see `wakeheads phonemes keyword`" if conf.criterion == "gtc" else "its keywords are those it learnt"
        raise InputError(f"{conf.path}: its criterion is {conf.criterion}, not ctc; {remedy}")
    weights.layers(conf)  # A checkpoint that does not fit is refused before its dictionary is blamed.
    tokens = Tokens.of(weights, token_file)
    spelled = spell_keywords(typed, tokens)
    weights.set_keywords([chain_trellis([tokens.outputs[token] for token in own]) for own in spelled.values()])
    return Dictionary({name: column for column, name in enumerate(spelled)}, tokens.path), spelled


def load_engine(
    weights: Checkpoint, conf: Config | None, readout: Readout | None, gpu: int = -1, pin_memory: bool = False
) -> Engine:
    settings = weights.front_end(conf)
    if gpu < 0:
        return CompiledEngine(settings, weights.layers(conf), readout)
    from wakeheads.backbones.engines.device import TorchEngine, TorchFrontEnd, choose_device

    front_end = TorchFrontEnd(settings, choose_device(gpu), pin_memory)
    return TorchEngine(weights.model(conf), front_end, readout)


def _build(
    weights: Checkpoint, conf: Config | None, dictionary: Dictionary, wekws: Path | None, gpu: int, pin_memory: bool
) -> Backbone:
    code = network = ""
    if wekws is None:
        engine = load_engine(weights, conf, weights.text_keywords(), gpu, pin_memory)
    elif conf is None:
        raise InputError(f"{weights.path}: --wekws builds the model from its config; pass --config too")
    elif conf.criterion != "max_pooling":
        raise InputError(f"{conf.path}: --wekws builds only max-pooling models; leave it out")
    else:
        from wakeheads.backbones.engines.checkout import checkout_engine

        engine = checkout_engine(wekws, weights, conf, gpu)
        network = _changed_network(engine, weights, conf)
        sources = [conf.path, *sorted(wekws.glob("wekws/model/**/*.py"))]
        code = digest_of(*(path.read_bytes() for path in sources))
    engine.channel = conf.channel if conf else 0
    norm_var = conf is None or conf.model.cmvn.norm_var
    return Backbone(
        path=weights.path,
        engine=engine,
        dictionary=dictionary,
        digest=weights.digest(),
        front_end=f"{weights.front_end(conf)}{'' if norm_var else ', no norm_var'}",
        files=tuple(path for path in (weights.path, conf.path if conf else None, dictionary.path) if path),
        code=code,
        network=network,
    )


def _changed_network(engine: Engine, weights: Checkpoint, conf: Config) -> str:
    """Empty if the checkout computes what the stock network does. Tensors do not show a dilation, for one."""
    found = probe_outputs(engine)
    try:
        stock = probe_outputs(load_engine(weights, conf, readout=None))
    except InputError:
        return behaviour_digest(found)
    for ours, theirs in zip(stock, found, strict=True):
        if ours.shape != theirs.shape or np.abs(ours - theirs).max() > SAME_NETWORK * max(np.abs(ours).max(), 1):
            return behaviour_digest(found)
    return ""


def _check_gives_keywords(weights: Checkpoint, conf: Config | None) -> None:
    """Refuse a model whose outputs are not keywords, and say what does take it."""
    path, has_keywords = weights.path, weights.text_keywords() is not None
    if CLIP_CLASSIFIER_OUTPUT in weights.state:
        cause = "classifies whole clips, so it gives no posterior for each frame"
        raise InputError(f"{path}: {cause}; test it with `wakeheads commands evaluate --checkpoint`")
    if conf is None:
        shape = infer_architecture(weights.state)
        if shape and shape.kind == "fsmn":
            remedy = "pass --config" if has_keywords else "give it and its config to `wakeheads keyword`"
            raise InputError(f"{path}: is an FSMN, whose front end only its config tells; {remedy}")
    elif conf.criterion == "ctc" and not has_keywords:
        command = f"wakeheads keyword TEXT --checkpoint {path} --config {conf.path} --out_dir DIR"
        raise InputError(f"{conf.path}: a CTC model gives tokens, not keywords; type yours with `{command}`")
    elif conf.criterion == "gtc" and not has_keywords:
        raise InputError(f"{conf.path}: a gtc model gives phonemes, not keywords; see `wakeheads phonemes keyword`")
    elif conf.criterion not in (("ctc", "gtc") if has_keywords else ("max_pooling",)):
        raise InputError(f"{conf.path}: its criterion, {conf.criterion}, does not fit {path}; {OWN_CONFIG}")


def _check_is_not_ctc(backbone: Backbone, weights: Checkpoint) -> None:
    """Its tensors have the same names as a keyword model's. But it has many outputs, and mostly gives the blank."""
    if backbone.outputs < 3 or weights.text_keywords():
        return
    named = backbone.dictionary.columns
    many = backbone.outputs > MOST_UNNAMED_KEYWORDS and len(named) < backbone.outputs
    names_a_blank = "<BLK>" in named or "<BLANK>" in named
    posteriors, _ = probe_outputs(backbone.engine)
    if many or names_a_blank or np.median(posteriors[:, 0]) > 0.9:
        cause = f"may be a CTC model, whose {backbone.outputs} outputs are tokens and not keywords"
        raise InputError(f"{weights.path}: {cause}; pass --config")


def _load_own_format(path: Path, dictionary: Path | None) -> Backbone:
    backbone = _load_python_file(path) if path.suffix == ".py" else read_layer_file(path)
    if not backbone.dictionary.columns:
        found = find_dictionary(dictionary, path)
        return replace(backbone, dictionary=found, files=(*backbone.files, found.path or path))
    if dictionary and find_dictionary(dictionary).columns != backbone.dictionary.columns:
        raise InputError(f"{dictionary}: disagrees with the keywords that {path} names; leave out --dict")
    return backbone


def _load_python_file(path: Path) -> Backbone:
    backbone = run_user_file(path).get("backbone")
    if not isinstance(backbone, Backbone):
        raise InputError(f"{path}: defines no backbone; end it with backbone = wakeheads.Backbone.from_callable(...)")
    named = replace(backbone.dictionary, path=path) if backbone.dictionary.columns else backbone.dictionary
    code = digest_of(backbone.code.encode(), path.read_bytes())
    return replace(backbone, path=path, dictionary=named, files=(path, *backbone.files), code=code)


def _describe(dictionary: Dictionary) -> str:
    return f"dictionary {dictionary.path}" if dictionary.path else "no dictionary"
