"""Phoneme error rates of a recogniser's greedy output."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.config import Config
from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.interface import Engine
from wakeheads.backbones.engines.text_keyword import BLANK
from wakeheads.backbones.frames import CLIP, FIRST, LAST, Frames
from wakeheads.backbones.layer_file import read_layer_file
from wakeheads.backbones.loader import load_engine
from wakeheads.errors import InputError, needs_extra
from wakeheads.phonemes.lexicon import Pronunciation
from wakeheads.phonemes.model import read_description
from wakeheads.phonemes.transcripts import Transcripts, read_references
from wakeheads.stages.backbone_pass import BackbonePass, PassOptions
from wakeheads.training.backbone import CONFIG, FINAL_LAYERS
from wakeheads.training.loop import FINAL

TRANSCRIBED = "transcribed phones"
NEAREST = "nearest pronunciation"
FIRST_VARIANT = "first pronunciation"


def distance_to_graph(phonemes: Sequence[str], graph: Sequence[Sequence[Pronunciation]]) -> int:
    """The edit distance to the nearest string that the words can spell. No library offers this one."""
    heard, steps = np.array(phonemes, str), np.arange(len(phonemes) + 1)

    def extend(row: np.ndarray, variant: Pronunciation) -> np.ndarray:
        for symbol in variant:
            row = np.minimum(row + 1, np.concatenate([row[:1] + 1, row[:-1] + (heard != symbol)]))
            row = np.minimum.accumulate(row - steps) + steps
        return row

    row = steps
    for word in graph:
        row = np.minimum.reduce([extend(row, variant) for variant in word])
    return int(row[-1])


@dataclass(frozen=True)
class Errors:
    """For each utterance its edits and its reference's length."""

    edits: list[int]
    lengths: list[int]

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(self.edits + other.edits, self.lengths + other.lengths)

    @property
    def percent(self) -> float:
        return 100 * sum(self.edits) / max(sum(self.lengths), 1)

    def __str__(self) -> str:
        return f"{sum(self.edits)}/{sum(self.lengths)} = {self.percent:.2f}%"


@dataclass(frozen=True)
class Scores:
    """`errors` is by kind of reference, the most trustworthy first. `oracle` needs transcribed phones."""

    speakers: list[str | int | None]
    errors: dict[str, Errors]
    oracle: Errors | None

    @property
    def main(self) -> Errors:
        return next(iter(self.errors.values()))

    @property
    def with_oracle(self) -> dict[str, Errors]:
        return self.errors | ({"oracle": self.oracle} if self.oracle else {})

    def __add__(self, other: "Scores") -> "Scores":
        errors = {kind: own + other.errors[kind] for kind, own in self.errors.items()}
        return Scores(
            self.speakers + other.speakers, errors, self.oracle + other.oracle if self.oracle and other.oracle else None
        )


class _BestSymbol:
    """A readout that marks each frame's likeliest symbol."""

    def __init__(self, symbols: int) -> None:
        self.outputs = symbols

    def new_state(self) -> None:
        return None

    def __call__(self, logits: np.ndarray, counts: np.ndarray, state: None) -> np.ndarray:
        return np.eye(self.outputs, dtype=np.float32)[logits.argmax(axis=1)]


class _Paths:
    span = (1, 1)

    def collect(self, frames: Frames) -> list[tuple[int, np.ndarray]]:
        best = frames.posteriors.argmax(axis=1)
        return [(segment[CLIP], best[segment[FIRST] : segment[LAST]]) for segment in frames.segments]

    def combine(self, collected: list, frame_counts: dict[int, int]) -> dict[int, np.ndarray]:
        pieces: dict[int, list[np.ndarray]] = {clip: [] for clip in frame_counts}
        for clip, piece in chain.from_iterable(collected):
            pieces[clip].append(piece)
        return {clip: np.concatenate(own) for clip, own in pieces.items()}


def _load_recogniser(folder: Path, readout: _BestSymbol, gpu: int) -> Engine:
    """A layer file runs on the CPU."""
    if (folder / FINAL_LAYERS).exists():
        engine = read_layer_file(folder / FINAL_LAYERS).exportable()
        return CompiledEngine(engine.settings, engine.network.layers, readout)
    config = Config(folder / CONFIG, "gtc")
    recogniser = load_engine(Checkpoint(folder / FINAL), config, readout, gpu)
    recogniser.channel = config.channel
    return recogniser


def score_recogniser(folder: Path, transcripts: Transcripts, options: PassOptions, gpu: int = -1) -> Scores:
    with needs_extra("phonemes"):
        from rapidfuzz.distance import Levenshtein

    description = read_description(folder)
    data = transcripts.data
    spelled = {symbol for graph in transcripts.graphs for word in graph for variant in word for symbol in variant}
    if not spelled & set(description.symbols):
        raise InputError(f"{folder}: was trained with other phonemes; pass the --lexicon that it was trained with")
    references = read_references(data)
    engine = _load_recogniser(folder, _BestSymbol(len(description.outputs)), gpu)
    heard = {}
    for paths in BackbonePass(engine, data, _Paths(), options, "recognise"):
        for clip, path in paths.items():
            emitted = path[(np.diff(path, prepend=BLANK) != 0) & (path != BLANK)]
            heard[clip] = tuple(description.symbols[symbol - 1] for symbol in emitted)

    def against(wanted: Sequence[Pronunciation]) -> Errors:
        return Errors(
            [Levenshtein.distance(heard[clip], wanted[clip]) for clip in heard], [len(wanted[clip]) for clip in heard]
        )

    graphs, oracle = transcripts.graphs, None
    if references:
        errors = {TRANSCRIBED: against(references)}
        trained_on = {clip: [word[: description.variants] for word in graphs[clip]] for clip in heard}
        oracle = Errors(
            [distance_to_graph(references[clip], trained_on[clip]) for clip in heard], errors[TRANSCRIBED].lengths
        )
    else:
        first = against([tuple(chain.from_iterable(word[0] for word in graph)) for graph in graphs])
        errors = {
            NEAREST: Errors([distance_to_graph(heard[clip], graphs[clip]) for clip in heard], first.lengths),
            FIRST_VARIANT: first,
        }
    return Scores([data.utterances[clip].spk for clip in heard], errors, oracle)
