"""Training a causal phoneme recogniser, and turning it into a backbone for typed keywords."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.config import Config
from wakeheads.backbones.typed_keywords import write_keyword_backbone
from wakeheads.data.labels import canonical
from wakeheads.data.recordings import Recordings
from wakeheads.errors import InputError, check_version, some_of
from wakeheads.formats.documents import read_json
from wakeheads.formats.work_folder import fingerprint
from wakeheads.phonemes.graph import build_trellis
from wakeheads.phonemes.gtc import gtc_loss
from wakeheads.phonemes.lexicon import Lexicon, Pronunciation
from wakeheads.phonemes.transcripts import Transcripts
from wakeheads.training.backbone import CONFIG, FINAL_LAYERS, BackboneTraining, Labelled
from wakeheads.training.examples import FeatureBatch
from wakeheads.training.loop import FINAL
from wakeheads.training.settings import RunOptions

FORMAT_VERSION = 1
DESCRIPTION = "phonemes.json"
BLANK_NAME = "<blank>"


class RecogniserDescription(msgspec.Struct):
    """Output i + 1 is `symbols[i]`. `variants` is the n that it was trained with; None is all."""

    symbols: list[str]
    variants: int | None
    version: int = FORMAT_VERSION

    @property
    def outputs(self) -> list[str]:
        return [BLANK_NAME, *self.symbols]

    def numbered(self, graph: Sequence[Sequence[Pronunciation]]) -> list[list[list[int]]]:
        ids = {symbol: number for number, symbol in enumerate(self.symbols, 1)}
        return [[[ids[symbol] for symbol in variant] for variant in word] for word in graph]


def read_description(folder: Path) -> RecogniserDescription:
    description = read_json(folder / DESCRIPTION, RecogniserDescription)
    check_version(folder / DESCRIPTION, description.version, FORMAT_VERSION)
    return description


class RecogniserTraining:
    """Trains recognisers on the same speech, which is read once for them all."""

    def __init__(self, config: Config, train: Transcripts, dev: Transcripts, lexicon: Lexicon) -> None:
        self.config = config
        self.splits = (train, dev)
        self.symbols = lexicon.symbols()
        self._recordings: list[Recordings] = []

    def run(self, variants: int | None, folder: Path, options: RunOptions) -> Path:
        """With each word's first `variants` pronunciations, or all. Returns the trained model's path."""
        description = RecogniserDescription(self.symbols, variants)
        training = BackboneTraining(self.config, options, description.outputs, _outputs_of(options.checkpoint))
        if not self._recordings:
            self._recordings = [training.recordings(transcripts.data) for transcripts in self.splits]
        spellings = [
            [description.numbered([word[:variants] for word in graph]) for graph in transcripts.graphs]
            for transcripts in self.splits
        ]
        train, dev = (
            Labelled(recordings, [build_trellis(words) for words in utterances])
            for recordings, utterances in zip(self._recordings, spellings, strict=True)
        )
        files = {DESCRIPTION: msgspec.json.encode(description).decode()}
        return training.run(train, dev, _loss, folder, files, fingerprint(spellings))


def _loss(model: nn.Module, batch: FeatureBatch) -> Tensor:
    logits, _ = model(batch.features, batch.clips)
    log_probs = batch.clips.pad(logits.float().log_softmax(dim=1))
    losses = gtc_loss(log_probs, batch.clips.counts, batch.targets)
    return torch.where(losses.isinf(), 0, losses)  # A clip too short for its words teaches nothing.


def _outputs_of(checkpoint: Path | None) -> dict[str, int]:
    """Each symbol's column, if the checkpoint is a recogniser's."""
    if checkpoint is None or not checkpoint.with_name(DESCRIPTION).is_file():
        return {}
    return {name: column for column, name in enumerate(read_description(checkpoint.parent).outputs)}


def make_keyword_backbone(model_dir: Path, phrases: Sequence[str], lexicon: Lexicon, out_dir: Path) -> None:
    """Write a checkpoint, config and dictionary that every other command takes as a backbone."""
    description, trellises = read_description(model_dir), []
    if (model_dir / FINAL_LAYERS).exists():
        cause = "was fine-tuned from a layer file, which cannot hold a typed keyword"
        raise InputError(f"{model_dir}: {cause}; for a detector on the encoder use `wakeheads create`")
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
        trellises.append(build_trellis(description.numbered(graph)))
    checkpoint = Checkpoint(model_dir / FINAL)
    checkpoint.set_keywords(trellises)
    write_keyword_backbone(checkpoint, model_dir / CONFIG, names, out_dir)
