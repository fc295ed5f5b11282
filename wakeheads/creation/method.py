"""The settings of `create`. They are the same for every phrase, and are fields so that each can be measured."""

from dataclasses import dataclass

from wakeheads.data.conditions import EverydayMix

BUSY_ROOM = EverydayMix(talker=0.65, noise=0.55, talker_snr_db=(4, 16), noise_snr_db=(2, 18))
CALM_ROOM = EverydayMix(before=0, after=0, talker=0.15, room=0.2, noise=0.25, clipping=0, dropouts=0)


@dataclass(frozen=True)
class Method:
    # Lines to synthesise.
    takes: int = 120
    near_misses: int = 40
    altered_phrases: int = 70
    similar_phrases: int = 100  # Each is said once for each fold.

    # Copies to make of them, each in another voice and room.
    keyword_copies: int = 1400  # Of the synthetic takes, and as many again of the recordings.
    near_copies: int = 550
    spoiled_copies: int = 400
    other_copies: int = 200
    paces: tuple[float, float] = (0.7, 1.5)
    pitches: tuple[float, float] = (0.83, 1.25)
    mix: EverydayMix = BUSY_ROOM

    # More copies for the verifier, in calm rooms, where near misses score highest.
    calm_keyword_copies: int = 240
    calm_near_copies: int = 330
    similar_copies: int = 600
    half_copies: int = 180

    # The two heads.
    proposal_frames: tuple[int, int] = (0, 4)  # After the end of the word.
    extra_steps: int = 3
    shifts: int = 4
    jitter: int = 1
    rounds: int = 3
    verifier_rounds: int = 3
    mined_per_round: int = 800
    proposer_near_share: float = 0.2  # Of the negative copies, since more cost recall. The vetoes learn from all.
    verifier_near_share: float = 0.12
    proposer_decay: float = 0.6
    verifier_decay: float = 1.2
    candidates_per_hour: float = 200
    proposer_weight: float = 0.2

    # At most so many vetoes: each for one similar phrase, or for one kind of the other negatives.
    phrase_vetoes: int = 36
    kind_vetoes: int = 12
    phrase_leeway: float = 0.45
    kind_leeway: float = 0.51
    vetoed_depth: float = 1  # They are for the negatives down to this far under the threshold for 1 FA/h.

    alarm_margin: float = 2  # New speakers in rooms give up to so many times the background's false alarms,
    unverified_alarm_margin: float = 3  # and more without a verifier.
