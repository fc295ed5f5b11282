"""Training a causal phoneme recogniser, and turning it into a backbone for typed keywords."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.config import Config
from wakeheads.backbones.typed_keywords import write_keyword_backbone
from wakeheads.data.keywords import canonical
from wakeheads.errors import InputError, check_version, some_of
from wakeheads.formats.documents import read_json
from wakeheads.formats.work_folder import fingerprint
from wakeheads.phonemes.graph import build_trellis, flatten
from wakeheads.phonemes.gtc import gtc_loss
from wakeheads.phonemes.lexicon import Lexicon, Pronunciation
from wakeheads.phonemes.transcripts import Transcripts
from wakeheads.training.backbone import CONFIG, BackboneTraining, Labelled
from wakeheads.training.examples import FeatureBatch
from wakeheads.training.loop import FINAL
from wakeheads.training.settings import RunOptions

FORMAT_VERSION = 1
DESCRIPTION = "phonemes.json"


class Description(msgspec.Struct):
    """Output i + 1 is `symbols[i]`. `variants` is the n that it was trained with; None is all."""

    symbols: list[str]
    variants: int | None
    version: int = FORMAT_VERSION

    def numbered(self, graph: Sequence[Sequence[Pronunciation]]) -> list[list[list[int]]]:
        ids = {symbol: number for number, symbol in enumerate(self.symbols, 1)}
        return [[[ids[symbol] for symbol in variant] for variant in word] for word in graph]


def read_description(folder: Path) -> Description:
    description = read_json(folder / DESCRIPTION, Description)
    check_version(folder / DESCRIPTION, description.version, FORMAT_VERSION)
    return description


def train_recogniser(
    config: Config,
    train: Transcripts,
    dev: Transcripts,
    lexicon: Lexicon,
    variants: int | None,
    folder: Path,
    options: RunOptions,
) -> None:
    description, job, labelled = Description(lexicon.symbols(), variants), BackboneTraining(config, options), []
    for transcripts in (train, dev):
        targets = [description.numbered([word[:variants] for word in graph]) for graph in transcripts.graphs]
        labelled.append(Labelled(job.recordings(transcripts.data), targets))

    def loss(model: nn.Module, batch: FeatureBatch) -> Tensor:
        logits, _ = model(batch.features, batch.clips)
        losses = gtc_loss(batch.clips.pad(logits.log_softmax(dim=1)), batch.clips.counts, batch.targets)
        return torch.where(losses.isinf(), 0, losses)

    files, identity = {DESCRIPTION: msgspec.json.encode(description).decode()}, fingerprint([t for _, t, _ in labelled])
    job.run(labelled[0], labelled[1], len(description.symbols) + 1, loss, folder, files, identity)


def make_keyword_backbone(model_dir: Path, phrases: Sequence[str], lexicon: Lexicon, out_dir: Path) -> None:
    """Write a checkpoint, config and dictionary that every other command takes as a backbone."""
    description, trellises = read_description(model_dir), []
    names = [str(canonical(f"<{phrase}>")) for phrase in phrases]
    for phrase, name in zip(phrases, names, strict=True):
        words = lexicon.words(phrase.strip("<>").replace("_", " "))
        if not words or names.count(name) > 1:
            raise InputError(f"the phrase {phrase!r} is empty or given twice; give distinct phrases")
        if unknown := lexicon.unknown(words):
            raise InputError(f"{lexicon.lacks(unknown)}; add them in another --lexicon file")
        graph = [lexicon.variants(word) for word in words]
        if foreign := sorted({s for word in graph for variant in word for s in variant} - set(description.symbols)):
            raise InputError(f"{model_dir}: has no phoneme {some_of(foreign)}; spell {phrase!r} with its own")
        trellises.append(build_trellis(flatten(description.numbered(graph))))
    checkpoint = Checkpoint(model_dir / FINAL)
    checkpoint.set_keywords(trellises)
    write_keyword_backbone(checkpoint, model_dir / CONFIG, names, out_dir)
