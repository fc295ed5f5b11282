"""Detectors from `create`, at their own thresholds, on what is hard to hear and on what should not wake them."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile
from msgspec.structs import replace

from benchmarks.phrases import KEYWORDS, parser_of, workshop_of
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


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--sounds", type=Path, nargs="+", default=[], help="folders of sounds that are not speech")
    arguments = parser.parse_args()
    workshop, workers = workshop_of(arguments), arguments.num_workers
    paths = [workshop.detector("text", keyword) for keyword in KEYWORDS]
    together, alone = Detector(paths), dict(zip(KEYWORDS, map(Detector, paths), strict=True))
    wake = read_list(arguments.lists / "wake" / f"{arguments.split}.list")
    keywords = DataList(wake.path, [row for row in wake.utterances if row.txt.strip("<>").lower() in KEYWORDS])

    grid = [["Misses", *KEYWORDS, "All"]]
    for condition in STRAINS:
        points = [result.point for result in at_own_thresholds(together, keywords, condition, workers)]
        grid.append([condition, *(f"{point.misses} of {point.positives}" for point in points)])
    print(markdown_table("Keywords under strain", grid, 1), flush=True)

    grid = [["Wakes", *KEYWORDS]]
    kinds = {
        "first half": lambda keyword: (faded(word[: len(word) // 2]) for word in words_of(wake, keyword)),
        "second half": lambda keyword: (faded(word[len(word) // 2 :]) for word in words_of(wake, keyword)),
    }
    for place in range(len(NEAR_WORDS["alexa"])):
        name = ", ".join(NEAR_WORDS[keyword][place] for keyword in KEYWORDS)
        kinds[name] = lambda keyword, place=place: said([NEAR_WORDS[keyword][place]] * TAKES_OF_EACH)
    with tempfile.TemporaryDirectory() as scratch:
        for number, (kind, clips_for) in enumerate(kinds.items()):
            grid.append([kind])
            for keyword in KEYWORDS:
                data = as_list(clips_for(keyword), Path(scratch) / f"{number}_{keyword}")
                [result] = at_own_thresholds(alone[keyword], data, "hiss:-70", workers)
                grid[-1].append(f"{result.point.alarms} of {len(data)}")
    print(markdown_table("Things like the keyword", grid, 1), flush=True)

    grid = [["Detector for", "Recordings of", "Wakes"]]  # The only near words that we have from real speakers.
    for phrase, keyword in NEIGHBOURS.items():
        rows = [replace(row, txt=FILLER) for row in wake.utterances if row.txt == f"<{keyword.upper()}>"]
        detector = Detector(workshop.detector("text", phrase))
        [result] = at_own_thresholds(detector, DataList(wake.path, rows), "hiss:-70", workers)
        grid.append([phrase, keyword, f"{result.point.alarms} of {len(rows)}"])
    print(markdown_table("The keywords as near words", grid, 2), flush=True)

    speech = read_list(arguments.lists / "librispeech" / f"{arguments.split}.list")
    backgrounds = {"speech in a room": (speech, "room:0.7+hiss:-70")}
    for folder in arguments.sounds:
        backgrounds[folder.name] = (list_of_files(folder), "clean")
    grid = [["False alarms", "Hours", *KEYWORDS]]
    for name, (data, condition) in backgrounds.items():
        fillers = [Utterance(row.key, FILLER, row.duration, str(data.audio_path(row))) for row in data.utterances]
        *results, _ = at_own_thresholds(together, DataList(data.path, fillers), condition, workers)
        grid.append([name, f"{results[0].point.hours:.1f}", *(str(result.point.alarms) for result in results)])
    print(markdown_table("Other sounds", grid, 1))


if __name__ == "__main__":
    main()
