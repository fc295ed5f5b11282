"""Detectors from `create`, at their own thresholds, on what is hard to hear and on what should not wake them."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile
from msgspec.structs import replace

from benchmarks.phrases import KEYWORDS, VARIANTS, Workshop, parser_of, workshop_of
from wakeheads import Detector
from wakeheads.creation.copies import faded
from wakeheads.data.audio import read_recording
from wakeheads.data.conditions import Condition, Scene
from wakeheads.data.folders import list_of_files
from wakeheads.data.keywords import FILLER
from wakeheads.data.lists import DataList, Utterance, read_list
from wakeheads.formats.markup import markdown_table
from wakeheads.stages.conditions import Plan
from wakeheads.stages.detector_results import Result, measure_detector
from wakeheads.synthesis.voices import RATE, Line, load_voices, speak_all

STRAINS = ("clean", "pace:1.5", "pitch:1.25", "gain:-40", "clipping:15", "8khz", "music:10", "dropouts:60")
NEAR_WORDS = {
    "alexa": ("Alex", "election", "a lesson", "Electra"),
    "computer": ("computing", "come here", "commuter", "competitor"),
    "jarvis": ("jars", "service", "harvest", "nervous"),
    "snowboy": ("snowball", "cowboy", "slow boat", "no way"),
}
NEIGHBOURS = {"election": "alexa", "computing": "computer", "travis": "jarvis", "snowball": "snowboy"}
TAKES_OF_EACH = 10
LONGEST_WORD_SECONDS = 1.3  # A clip whose sound is longer has noise around its word, and its middle is not the word's.
OTHER_SEED = 1000
TABLES = ("conditions", "like", "neighbours", "sounds")


def as_list(clips: Iterable[np.ndarray], folder: Path, label: str = FILLER) -> DataList:
    folder.mkdir()
    rows = []
    for number, speech in enumerate(clips):
        samples = np.pad(speech * (0.3 / np.abs(speech).max()), RATE // 2)
        soundfile.write(path := folder / f"{number}.wav", samples, RATE)
        rows.append(Utterance(str(number), label, len(samples) / RATE, str(path)))
    return DataList(folder, rows)


def said(texts: Iterable[str], seed: int = OTHER_SEED) -> Iterator[np.ndarray]:
    """By the default voices in turn."""
    voices = load_voices(None, seed)
    speakers = (voices[number % len(voices)] for number in range(10**6))
    lines = [Line(voice, voice.phonemes(text)) for text, voice in zip(texts, speakers, strict=False)]
    return (samples for samples, _ in speak_all(lines, seed))


def words_of(data: DataList, keyword: str) -> list[np.ndarray]:
    clips = (read_recording(data.audio_path(row), RATE) for row in data.utterances if row.txt == f"<{keyword.upper()}>")
    words = (Scene.of(clip, RATE).speech for clip in clips)
    return [word for word in words if len(word) < LONGEST_WORD_SECONDS * RATE]


def at_own_thresholds(detector: Detector, data: DataList, condition: str, workers: int) -> list[Result]:
    """For each keyword, and last for all."""
    plan = Plan([Condition.parse(condition)])
    return measure_detector(detector, data, fa_targets=[], plan=plan, workers=workers)[0]


def under_conditions(together: Detector, wake: DataList, workers: int) -> str:
    keywords = DataList(wake.path, [row for row in wake.utterances if row.txt.strip("<>").lower() in KEYWORDS])
    grid = [["Misses", *KEYWORDS, "All"]]
    for condition in STRAINS:
        points = [result.point for result in at_own_thresholds(together, keywords, condition, workers)]
        grid.append([condition, *(f"{point.misses} of {point.positives}" for point in points)])
    return markdown_table("Keywords under strain", grid, 1)


def like_the_keyword(paths: list[Path], wake: DataList, workers: int) -> str:
    kinds = {
        "first half": lambda keyword: (faded(word[: len(word) // 2]) for word in words_of(wake, keyword)),
        "second half": lambda keyword: (faded(word[len(word) // 2 :]) for word in words_of(wake, keyword)),
    }
    for place in range(len(NEAR_WORDS["alexa"])):
        name = ", ".join(NEAR_WORDS[keyword][place] for keyword in KEYWORDS)
        kinds[name] = lambda keyword, place=place: said([NEAR_WORDS[keyword][place]] * TAKES_OF_EACH)
    grid, detectors = [["Wakes", *KEYWORDS]], list(map(Detector, paths))
    with tempfile.TemporaryDirectory() as scratch:
        for number, (kind, clips_for) in enumerate(kinds.items()):
            grid.append([kind])
            for keyword, detector in zip(KEYWORDS, detectors, strict=True):
                data = as_list(clips_for(keyword), Path(scratch) / f"{number}_{keyword}")
                [result] = at_own_thresholds(detector, data, "hiss:-70", workers)
                grid[-1].append(f"{result.point.alarms} of {len(data)}")
    return markdown_table("Things like the keyword", grid, 1)


def keywords_as_near_words(workshop: Workshop, variant: str, wake: DataList) -> str:
    """They are the only near words that we have from real speakers."""
    grid = [["Detector for", "Recordings of", "Wakes"]]
    for phrase, keyword in NEIGHBOURS.items():
        rows = [replace(row, txt=FILLER) for row in wake.utterances if row.txt == f"<{keyword.upper()}>"]
        detector = Detector(workshop.detector(variant, phrase))
        [result] = at_own_thresholds(detector, DataList(wake.path, rows), "hiss:-70", workshop.workers)
        grid.append([phrase, keyword, f"{result.point.alarms} of {len(rows)}"])
    return markdown_table("The keywords as near words", grid, 2)


def other_sounds(together: Detector, speech: DataList, folders: list[Path], workers: int) -> str:
    backgrounds = {"speech in a room": (speech, "room:0.7+hiss:-70")}
    backgrounds |= {folder.name: (list_of_files(folder), "clean") for folder in folders}
    grid = [["False alarms", "Hours", *KEYWORDS]]
    for name, (data, condition) in backgrounds.items():
        fillers = [Utterance(row.key, FILLER, row.duration, str(data.audio_path(row))) for row in data.utterances]
        *results, _ = at_own_thresholds(together, DataList(data.path, fillers), condition, workers)
        grid.append([name, f"{results[0].point.hours:.1f}", *(str(result.point.alarms) for result in results)])
    return markdown_table("Other sounds", grid, 1)


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--sounds", type=Path, nargs="+", default=[], help="folders of sounds that are not speech")
    parser.add_argument("--variant", choices=VARIANTS, default="text")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    workshop, workers = workshop_of(arguments), arguments.num_workers
    paths = [workshop.detector(arguments.variant, keyword) for keyword in KEYWORDS]
    wake, speech = (read_list(arguments.lists / name / f"{arguments.split}.list") for name in ("wake", "librispeech"))
    tables = {
        "conditions": lambda: under_conditions(Detector(paths), wake, workers),
        "like": lambda: like_the_keyword(paths, wake, workers),
        "neighbours": lambda: keywords_as_near_words(workshop, arguments.variant, wake),
        "sounds": lambda: other_sounds(Detector(paths), speech, arguments.sounds, workers),
    }
    for name in arguments.only:
        print(tables[name](), flush=True)


if __name__ == "__main__":
    main()
