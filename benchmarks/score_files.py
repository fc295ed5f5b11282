"""Writing and evaluating score files of Mobvoi's size, against plain Python."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import CORES, Row, measure, require, run_command
from wakeheads.data.lists import Utterance, write_list
from wakeheads.formats.score_lines import LineFormatter
from wakeheads.formats.score_writer import FileGroup, Scored, ScoredClips, write_scores
from wakeheads.formats.scores import to_millionths

UTTERANCES, FRAMES, HEADS, GROUP = 73_459, 340, 48, 180
KEYS = [f"{i:032x}" for i in range(UTTERANCES)]


def groups(heads: int) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
    """Keys, candidate positions (one frame in 200) and each head's scores, as the backbone pass yields them."""
    random = np.random.default_rng(0)
    for start in range(0, UTTERANCES, GROUP):
        keys = KEYS[start : start + GROUP]
        positions = np.flatnonzero(random.random(len(keys) * FRAMES) < 0.005)
        yield keys, positions, random.uniform(0.001, 1, (HEADS, len(positions))).astype(np.float32)[:heads]


def write_ours(folder: Path) -> Callable:
    found, group = list(groups(HEADS)), FileGroup("<WAKE>", [folder / f"ours{head}.score" for head in range(HEADS)])

    def run(count: int | None = None) -> None:
        batches = (
            ScoredClips(keys, np.full(len(keys), FRAMES), [Scored(to_millionths(scores), positions)])
            for keys, positions, scores in found[:count]
        )
        write_scores([group], batches)

    run(1)  # Loads the kernel.
    return run


def write_peer(folder: Path, head: int) -> Callable:
    found = list(groups(head + 1))

    def run() -> None:
        with open(folder / f"theirs{head}.score", "w") as file:
            for keys, positions, scores in found:
                dense = np.zeros(len(keys) * FRAMES, np.float32)
                dense[positions] = scores[head]
                for key, line in zip(keys, dense.reshape(-1, FRAMES).tolist(), strict=True):
                    file.write(f"{key} <WAKE> {' '.join([f'{x:.6f}' if x else '0' for x in line])}\n")

    return run


def write_ready_made(folder: Path, share: int) -> Callable:
    content = (folder / "theirs0.score").read_bytes()
    return lambda: [(folder / f"ours{head}.score").write_bytes(content) for head in range(share, HEADS, CORES)]


def _remove_ours(folder: Path) -> None:
    """Just before each run, so that it neither pays for the last one's files nor competes with their write-back."""
    for path in folder.glob("ours*"):
        path.unlink(missing_ok=True)


def walk(folder: Path, share: int) -> Callable:
    """What compute_det.py does, on a share of the lines. Returns the alarms and misses at each threshold."""

    def run() -> np.ndarray:
        with open(folder / "data.list") as file:
            is_keyword = {row["key"]: row["txt"] == "<WAKE>" for row in map(json.loads, file)}
        peaks, fillers, counts, threshold = [], [], [], 0.0
        with open(folder / "dense.score") as file:
            for number, line in enumerate(file):
                if number % CORES == share:
                    key, _, *scores = line.split()
                    (peaks if is_keyword[key] else fillers).append(list(map(float, scores)))
        peaks = list(map(max, peaks))
        while threshold <= 1:
            alarms = 0
            for scores in fillers:
                frame, size = 0, len(scores)
                while frame < size:
                    if scores[frame] >= threshold:
                        alarms, frame = alarms + 1, frame + 50
                    else:
                        frame += 1
            counts.append((alarms, sum(peak < threshold for peak in peaks)))
            threshold += 0.01
        return np.array(counts)

    return run


def _evaluation(folder: Path) -> Row:
    random, is_keyword = np.random.default_rng(0), np.arange(UTTERANCES) % 7 == 0
    write_list(
        folder / "data.list",
        [
            Utterance(key, "<WAKE>" if own else "<FILLER>", FRAMES / 100)
            for key, own in zip(KEYS, is_keyword, strict=True)
        ],
    )
    with open(folder / "dense.score", "wb") as file:
        for start in range(0, UTTERANCES, GROUP):
            keywords = is_keyword[start : start + GROUP]
            logits = random.normal(-14, 2.5, (len(keywords), FRAMES)) + 8 * keywords[:, None]  # Six in ten are nonzero.
            lines = LineFormatter(KEYS[start : start + GROUP], "<WAKE>", np.full(len(keywords), FRAMES))
            file.write(lines.dense(to_millionths(1 / (1 + np.exp(-logits.ravel())))).data)
    flags = [
        "--score_file",
        folder / "dense.score",
        "--test_data",
        folder / "data.list",
        "--stats_file",
        folder / "stats",
    ]
    mine = min(run_command("evaluate", *flags, "--keyword", "wake") for _ in range(4))
    theirs = measure(walk, [(folder, share) for share in range(CORES)], 1)
    stats, hours = np.loadtxt(folder / "stats"), (~is_keyword).sum() * FRAMES / 360_000
    require(np.array_equal(np.rint(stats[:, 1:] * [hours, is_keyword.sum()]), sum(theirs.results)), "the counts differ")
    return Row(
        "Evaluating a 25M-frame score file, whole process",
        "a Python frame walk at 100 thresholds",
        mine,
        theirs,
        "the same counts",
    )


def rows(lists: Path, folder: Path) -> Iterator[Row]:
    yield _evaluation(folder)
    shares = [(folder, share) for share in range(CORES)]
    theirs, before = measure(write_peer, shares), partial(_remove_ours, folder)
    floor, mine = measure(write_ready_made, shares, before=before), measure(write_ours, [(folder,)], before=before)
    require((folder / "ours0.score").read_bytes() == (folder / "theirs0.score").read_bytes(), "the files differ")
    work = f"Writing {HEADS} heads' score files ({HEADS * (folder / 'theirs0.score').stat().st_size / 1e9:.1f} GB)"
    scaled = theirs._replace(seconds=theirs.seconds * HEADS / CORES)
    yield Row(work, f"formatting each frame in Python (scaled from {CORES} heads)", mine, scaled, "the same bytes")
    yield Row("The same", "only writing as many ready-made bytes", mine, floor, "")
