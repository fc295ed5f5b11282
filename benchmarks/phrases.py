"""How often detectors from `create` miss in rooms, and what each part of the method is worth.

Each keyword is learnt by itself, so none is told of the others. Detectors are kept in the work folder.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from wakeheads import Detector, InputError
from wakeheads.constants import DEFAULT_WHISPER
from wakeheads.creation.create import gather
from wakeheads.creation.finished import Finished, as_detector
from wakeheads.creation.maker import Maker
from wakeheads.creation.method import Method
from wakeheads.creation.pretrained import Pretrained
from wakeheads.creation.sources import Material, read_takes
from wakeheads.data.conditions import EverydayMix
from wakeheads.data.lists import read_list
from wakeheads.formats.markup import as_markdown, markdown_table
from wakeheads.stages.detector_results import ALL, Result, measure_detector, result_tables
from wakeheads.stream.detector_file import write_detector

KEYWORDS = ("alexa", "computer", "jarvis", "snowboy")
RECORDINGS = 10
NO_VETOES = Method(phrase_vetoes=0, kind_vetoes=0)
NO_CALM_COPIES = replace(NO_VETOES, calm_near_copies=0, similar_copies=0, half_copies=0)
NO_ROOM = EverydayMix(before=0, after=0, talker=0, room=0, noise=0, music=0)


@dataclass(frozen=True)
class Variant:
    method: Method = field(default_factory=Method)
    text: bool = True
    recordings: bool = False
    verifier: bool = True


VARIANTS = {
    "text": Variant(),
    "text_and_recordings": Variant(recordings=True),
    "recordings": Variant(text=False, recordings=True),
    "no_verifier": Variant(verifier=False),
    "no_vetoes": Variant(NO_VETOES),
    "no_rooms": Variant(replace(NO_CALM_COPIES, mix=NO_ROOM)),
}


class Workshop:
    """Makes each variant's detectors, from the same takes."""

    def __init__(self, lists: Path, folder: Path, seed: int, workers: int) -> None:
        self.lists, self.folder, self.seed, self.workers = lists, folder, seed, workers
        self._pretrained = cache(lambda: Pretrained.load(None, DEFAULT_WHISPER, workers))
        self._spoken = cache(lambda keyword: gather([keyword], None, True, None, Method(), seed, workers)[0])

    def detector(self, name: str, keyword: str) -> Path:
        variant, path = VARIANTS[name], self.folder / f"{name}_{keyword}_{self.seed}.onnx"
        if path.exists():
            return path
        material = self._spoken(keyword) if variant.text else Material(keyword)
        if variant.recordings:
            material = replace(material, recorded=read_takes(self._recordings(keyword)))
        pretrained = self._pretrained()
        if not variant.verifier:
            pretrained = replace(pretrained, verifier=None, hear=None)
        learnt = Maker.of(pretrained, None, variant.method, self.seed, self.workers).learn(material)
        finished = Finished.of(keyword, learnt, fa_target=1)
        write_detector(path, as_detector([finished], pretrained.encoder, pretrained.verifier))
        return path

    def _recordings(self, keyword: str) -> list[Path]:
        """Drawn from the train split's clips that hold one take."""
        train = read_list(self.lists / "wake" / "train.list")
        clips = [Path(train.audio_path(row)) for row in train.utterances if row.txt == f"<{keyword.upper()}>"]
        chosen: list[Path] = []
        for number in np.random.default_rng(self.seed).permutation(len(clips)):
            if len(chosen) < RECORDINGS and _is_one_take(clips[number]):
                chosen.append(clips[number])
        return chosen


def _is_one_take(clip: Path) -> bool:
    try:
        return len(read_takes([clip])) == 1
    except InputError:
        return False


def summary(results: dict[str, list[Result]]) -> str:
    grid = [["Variant", "Misses at 1 FA/h", "FRR %", "95%", "Misses as shipped", "FA/h as shipped", "Median delay, s"]]
    for name, own in results.items():
        shipped, tight = (result.as_row() for result in own if result.keyword == ALL and not result.field)
        grid.append(
            [
                name,
                "{misses} of {positives}".format(**tight),
                f"{100 - tight['recall_percent']:.1f}",
                f"{100 - tight['recall_high']:.1f} to {100 - tight['recall_low']:.1f}",
                str(shipped["misses"]),
                f"{shipped['fa_per_hour']:.2f}",
                f"{shipped['median_delay']:.2f}",
            ]
        )
    return markdown_table("All keywords", grid, 1)


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("lists", type=Path, help="the folder that has wake/ and rooms/")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--work_dir", type=Path, default=Path("exp/phrases"), help="empty it after a change")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--num_workers", type=int, default=0)
    return parser


def workshop_of(arguments: argparse.Namespace) -> Workshop:
    arguments.work_dir.mkdir(parents=True, exist_ok=True)
    return Workshop(arguments.lists, arguments.work_dir, arguments.seed, arguments.num_workers)


def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args(argv)
    workshop = workshop_of(arguments)
    data = read_list(arguments.lists / "rooms" / f"{arguments.split}.list")
    results = {}
    for name in arguments.only:
        detector = Detector([workshop.detector(name, keyword) for keyword in KEYWORDS])
        results[name], _ = measure_detector(detector, data, [1], by=["condition"], workers=arguments.num_workers)
        print(f"# {name}\n\n{as_markdown(result_tables(results[name]), [])}", flush=True)
    print(summary(results))


if __name__ == "__main__":
    main()
