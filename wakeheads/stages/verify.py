"""A verifier's logits for the candidates of a list's clips, as `Detector` gives them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wakeheads.backbones.engines.interface import Engine, FeatureEngine
from wakeheads.data.audio import Source, read_blocks
from wakeheads.errors import InputError
from wakeheads.formats.scores import CandidateScores
from wakeheads.heads.verifier.excerpts import EXCERPT_SAMPLES, excerpt_before
from wakeheads.heads.verifier.verified_head import VerifiedHead
from wakeheads.heads.verifier.whisper import RATE
from wakeheads.stream.candidates import excerpt_end
from wakeheads.stream.contents import CALL_SAMPLES
from wakeheads.stream.verifier import Allowance, Verifier, verifier_graph, verifier_model

DROPPED = -np.inf


class Request(NamedTuple):
    """A head, by its place, and those of its candidates that one excerpt decides."""

    place: int
    rows: list[int]


def end_of_excerpt(engine: Engine, frame: int, after: int) -> int:
    """In Whisper's samples. A backbone that no detector can hold gets the same rule, by its frames' length."""
    if isinstance(engine, FeatureEngine) and engine.sample_rate == RATE:
        return excerpt_end(engine.settings, frame, after)
    heard = round((frame + after + 1) * engine.frame_seconds * RATE)
    return -(-heard // CALL_SAMPLES) * CALL_SAMPLES


@lru_cache(maxsize=4)
def verifier_of(model: bytes, size: int) -> Verifier:
    """Checked as a detector file's is, and for giving `size` states."""
    try:
        verifier = Verifier(verifier_model(verifier_graph(model)))
        verifier(np.zeros(EXCERPT_SAMPLES, np.float32)).reshape(size)
        return verifier
    except ModuleNotFoundError:
        raise
    except Exception as error:  # Protobuf's and the runtime's errors share no base class.
        raise InputError(f"a head's verifier is damaged ({error!r:.200}); fit the head again") from None


class Verifying(NamedTuple):
    """`sources` has the audio of each clip of the list."""

    engine: Engine
    sources: Sequence[Source]

    def logits(self, heads: Sequence[VerifiedHead], proposed: Sequence[CandidateScores]) -> list[np.ndarray]:
        """For each head's candidates, from its proposer's logits. Heads share the excerpts that they have in common."""
        requests: dict[int, dict[int, list[Request]]] = {}
        for place, (head, own) in enumerate(zip(heads, proposed, strict=True)):
            for clip, end, rows in self._allowed(head, own):
                requests.setdefault(clip, {}).setdefault(end, []).append(Request(place, rows))

        verifiers = [verifier_of(head.verification.model, head.verification.weights.shape[1]) for head in heads]
        logits = [np.full(len(own.logits), DROPPED, np.float32) for own in proposed]
        for clip, by_end in requests.items():
            ends = sorted(by_end)
            for end, samples in zip(ends, _excerpts(read_blocks(self.sources[clip], RATE), ends), strict=True):
                states = {own: own(samples) for own in {verifiers[request.place] for request in by_end[end]}}
                for place, rows in by_end[end]:
                    check = heads[place].verification
                    best = (check.weights * states[verifiers[place]]).sum(axis=1).max()
                    from_proposer = check.proposer_weight * proposed[place].logits[rows].astype(np.float64)
                    logits[place][rows] = best + check.bias + from_proposer.astype(np.float32)
        return logits

    def _allowed(self, head: VerifiedHead, proposed: CandidateScores) -> Iterator[tuple[int, int, list[int]]]:
        """Each excerpt's clip, end and candidates. A detector bounds how often it verifies, and so does this."""
        by_clip: dict[int, dict[int, list[int]]] = {}
        for row in np.flatnonzero(proposed.logits >= np.float32(head.verification.gate)).tolist():
            end = end_of_excerpt(self.engine, int(proposed.frames[row]), head.context)
            by_clip.setdefault(int(proposed.clips[row]), {}).setdefault(end, []).append(row)
        for clip, by_end in by_clip.items():
            allowance = Allowance(RATE)
            yield from ((clip, end, rows) for end, rows in by_end.items() if allowance.take(end))


def _excerpts(blocks: Iterable[np.ndarray], ends: Sequence[int]) -> Iterator[np.ndarray]:
    """For rising ends. A long file is decoded once, and never held whole."""
    blocks, held, first = iter(blocks), np.zeros(0, np.float32), 0
    for end in ends:
        while first + len(held) < end and (block := next(blocks, None)) is not None:
            first += max(len(held) - EXCERPT_SAMPLES, 0)
            held = np.concatenate([held[-EXCERPT_SAMPLES:], block])
        yield excerpt_before(held, end - first)
