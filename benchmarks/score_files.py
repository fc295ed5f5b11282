"""Writing and evaluating score files of Mobvoi's size, against plain Python."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import CORES, Bench, Row, best_of, measure, require, run_command
from wakeheads.data.lists import Utterance, write_list
from wakeheads.formats.score_lines import LineFormatter
from wakeheads.formats.score_writer import FileGroup, Scored, ScoredClips, write_scores
from wakeheads.formats.scores import to_millionths

UTTERANCES, FRAMES, HEADS, GROUP = 73_459, 340, 48, 180


def keys_of(utterances: int) -> list[str]:
    return [f"{i:032x}" for i in range(utterances)]


def groups(utterances: int, heads: int) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
    """Keys, candidate positions (one frame in 200) and each head's scores, as the backbone pass yields them."""
    random, all_keys = np.random.default_rng(0), keys_of(utterances)
    for start in range(0, utterances, GROUP):
        keys = all_keys[start : start + GROUP]
        positions = np.flatnonzero(random.random(len(keys) * FRAMES) < 0.005)
        yield keys, positions, random.uniform(0.001, 1, (HEADS, len(positions))).astype(np.float32)[:heads]


def write_ours(folder: Path, utterances: int) -> Callable:
    found = list(groups(utterances, HEADS))
    group = FileGroup("<WAKE>", [folder / f"ours{head}.score" for head in range(HEADS)])

    def run(count: int | None = None) -> None:
        batches = (
            ScoredClips(keys, np.full(len(keys), FRAMES), [Scored(to_millionths(scores), positions)])
            for keys, positions, scores in found[:count]
        )
        write_scores([group], batches)

    run(1)  # Loads the kernel.
    return run


def write_peer(folder: Path, utterances: int, head: int) -> Callable:
    found = list(groups(utterances, head + 1))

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


def _write_dense_scores(folder: Path, is_keyword: np.ndarray) -> None:
    random, keys = np.random.default_rng(0), keys_of(len(is_keyword))
    labels = np.where(is_keyword, "<WAKE>", "<FILLER>").tolist()
    write_list(folder / "data.list", [Utterance(key, txt, FRAMES / 100) for key, txt in zip(keys, labels, strict=True)])
    with open(folder / "dense.score", "wb") as file:
        for start in range(0, len(keys), GROUP):
            keywords = is_keyword[start : start + GROUP]
            logits = random.normal(-14, 2.5, (len(keywords), FRAMES)) + 8 * keywords[:, None]  # Six in ten are nonzero.
            lines = LineFormatter(keys[start : start + GROUP], "<WAKE>", np.full(len(keywords), FRAMES))
            file.write(lines.dense(to_millionths(1 / (1 + np.exp(-logits.ravel())))).data)


def _evaluation(folder: Path, utterances: int) -> Row:
    is_keyword = np.arange(utterances) % 7 == 0
    _write_dense_scores(folder, is_keyword)
    flags = ("--score_file", folder / "dense.score", "--test_data", folder / "data.list", "--keyword", "wake")
    mine = best_of(3, lambda: run_command("evaluate", *flags, "--stats_file", folder / "stats"))
    theirs = measure(walk, [(folder, share) for share in range(CORES)], repeats=1)
    rates = np.loadtxt(folder / "stats")[:, 1:]
    hours = (~is_keyword).sum() * FRAMES / 360_000
    counts = np.rint(rates * [hours, is_keyword.sum()])
    require(np.array_equal(counts, sum(theirs.results)), "the counts differ")
    work = f"Evaluating a score file of {utterances * FRAMES / 1e6:.0f}M frames, whole process"
    return Row(work, "a Python frame walk at 100 thresholds", mine, theirs, "the same counts")


def rows(bench: Bench) -> Iterator[Row]:
    folder, utterances = bench.folder, bench.scaled(UTTERANCES)
    yield _evaluation(folder, utterances)
    before = partial(_remove_ours, folder)
    theirs = measure(write_peer, [(folder, utterances, head) for head in range(CORES)], repeats=2)
    floor = measure(write_ready_made, [(folder, share) for share in range(CORES)], before=before)
    mine = measure(write_ours, [(folder, utterances)], before=before)
    expected = (folder / "theirs0.score").read_bytes()
    require((folder / "ours0.score").read_bytes() == expected, "the files differ")
    work = f"Writing {HEADS} heads' score files ({HEADS * len(expected) / 1e9:.1f} GB)"
    scaled = theirs.times(HEADS / CORES)
    yield Row(work, f"formatting each frame in Python (scaled from {CORES} heads)", mine, scaled, "the same bytes")
    yield Row("The same", "only writing as many ready-made bytes", mine, floor)
