"""The order of `fit`'s work: hear the clips anew, keep what is hard, and train again."""

from collections.abc import Sequence

from wakeheads.errors import InputError
from wakeheads.heads.fit.augmented import AugmentedClips, Heard, Kind
from wakeheads.heads.fit.learner import Learner, Peaks
from wakeheads.parallel import progress, thread_map

ROUNDS: tuple[Kind, ...] = ("clean", *("room",) * 12)
REFITS = (1, 2, 4, 8)  # Not after the clean round: the backbone has memorised it, which would mislead the mining.


def run_rounds(clips: AugmentedClips, learners: Sequence[Learner], seed: int, rounds: Sequence[Kind] = ROUNDS) -> None:
    """The learners share the backbone passes, and none affects another."""
    chosen = [clips.choose(kind, (seed, number)) for number, kind in enumerate(rounds)]
    with progress("fit", sum(map(len, chosen)), "clip") as bar:

        def pick(heard: Heard) -> list[Peaks]:
            bar.update(len(heard.labels))
            return [learner.pick(heard) for learner in learners]

        for number, (kind, own) in enumerate(zip(rounds, chosen, strict=True)):
            by_learner = zip(*clips.scan(own, kind, (seed, number), pick), strict=True)
            for learner, picked in zip(learners, by_learner, strict=True):
                keyword_clips = int((clips.labels[own] == learner.column).sum())
                learner.add(picked, keyword_clips, is_clean=kind == "clean")
            if number in REFITS or number == len(rounds) - 1:
                list(thread_map(Learner.refit, learners, clips.workers))
    if not all(list(thread_map(Learner.refit, learners, clips.workers))):
        cause = "the backbone's posterior is 0 for all its keyword clips, or for all the others"
        raise InputError(f"{clips.recordings.data.path}: {cause}; check the keyword and the checkpoint")
