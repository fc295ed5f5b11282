"""The settings of `create`. They are the same for every phrase, and are fields so that each can be measured."""

from dataclasses import dataclass

from wakeheads.data.conditions import EverydayMix

BUSY_ROOM = EverydayMix(talker=0.65, noise=0.55, talker_snr_db=(4, 16), noise_snr_db=(2, 18))


@dataclass(frozen=True)
class Method:
    # Lines to synthesise.
    takes: int = 120
    near_misses: int = 40
    altered_phrases: int = 70
    similar_phrases: int = 40

    # Copies to make of them, each in another voice and room.
    keyword_copies: int = 1400  # Of the synthetic takes, and as many again of the recordings.
    near_copies: int = 800
    spoiled_copies: int = 400
    other_copies: int = 200
    paces: tuple[float, float] = (0.7, 1.5)
    pitches: tuple[float, float] = (0.83, 1.25)
    mix: EverydayMix = BUSY_ROOM

    # The two heads.
    proposal_frames: tuple[int, int] = (0, 4)  # After the end of the word.
    extra_steps: int = 3
    shifts: int = 4
    jitter: int = 1
    rounds: int = 3
    verifier_rounds: int = 3
    mined_per_round: int = 800
    near_stride: int = 5  # They learn one negative copy in so many, since more cost recall. The vetoes learn all.
    proposer_decay: float = 0.6
    verifier_decay: float = 2.5
    candidates_per_hour: float = 300
    proposer_weight: float = 0.2

    vetoes: int = 10
    vetoed_share: float = 0.6
    veto_decay: float = 0.3
    veto_strength: float = 10
    named_vetoes: int = 12  # At most so many more, each for one similar phrase.

    alarm_margin: float = 2  # New speakers in rooms give up to so many times the background's false alarms.
