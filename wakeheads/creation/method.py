"""The settings of `create`. They are the same for every phrase, and are fields so that each can be measured."""

from dataclasses import dataclass, field

from wakeheads.data.conditions import EverydayMix


@dataclass(frozen=True)
class Method:
    takes: int = 60
    near_misses: int = 40
    altered_phrases: int = 70
    similar_phrases: int = 40

    keyword_copies: int = 900  # Of the synthetic takes, and as many again of the recordings.
    near_copies: int = 700
    spoiled_copies: int = 300
    other_copies: int = 100
    paces: tuple[float, float] = (0.7, 1.5)
    pitches: tuple[float, float] = (0.83, 1.25)
    mix: EverydayMix = field(default_factory=lambda: EverydayMix(talker=0.5))

    proposal_frames: tuple[int, int] = (0, 4)  # After the end of the word.
    extra_steps: int = 3
    shifts: int = 3
    jitter: int = 1
    rounds: int = 3
    verifier_rounds: int = 3
    mined_per_round: int = 800
    proposer_decay: float = 0.6
    verifier_decay: float = 2.5
    candidates_per_hour: float = 300
    proposer_weight: float = 0.2

    near_stride: int = 4  # The two heads learn one negative copy in so many. The vetoes learn them all.
    vetoes: int = 10
    vetoed_share: float = 0.6
    veto_decay: float = 0.3
    veto_strength: float = 10
