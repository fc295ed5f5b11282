import re
import subprocess
import sys

import numpy as np
import pytest

from tests import kit, slow


def write_case(folder, positives, negatives):
    """Scores are in millionths. Returns the evaluator's flags."""
    clips = [
        (f"u{i}", "<WAKE>" if i < len(positives) else "<FILLER>", s) for i, s in enumerate([*positives, *negatives])
    ]
    kit.write_rows(folder / "data.list", [{"key": key, "txt": txt, "duration": len(s) / 100} for key, txt, s in clips])
    lines = [f"{key} <WAKE> {' '.join(f'{x / 1e6:.6f}' if x else '0' for x in s)}\n" for key, _, s in clips]
    (folder / "score.txt").write_text("".join(reversed(lines)))
    return {"score_file": folder / "score.txt", "test_data": folder / "data.list", "keyword": "<WAKE>"}


def random_scores(random, count):
    levels = np.append(random.integers(1, 10**6, random.integers(1, 12)), [10**6, 60_000, 70_000])
    density = random.choice([0, 0.03, 0.3, 1])
    return [random.choice(levels, size) * (random.random(size) < density) for size in random.integers(1, 120, count)]


@pytest.mark.parametrize("seed", range(40))
def test_operating_points_and_stats_equal_the_frame_walk(seed, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("wakeheads.metrics.tally.FRAMES_BETWEEN_PRUNINGS", [0, 50, 10**9][seed % 3])
    monkeypatch.setattr("wakeheads.formats.text.BLOCK_CHARACTERS", [300, 10**6][seed % 2])
    random = np.random.default_rng(seed)
    positives, negatives = random_scores(random, 6), random_scores(random, 9)
    shift = int(random.choice([1, 7, 50]))
    budget = int(random.integers(25))
    step = random.choice([0.01, 0.07, 0.25, 1])
    hours = sum(len(scores) / 100 for scores in negatives) / 3600
    flags = {"window_shift": shift, "fa_target": (budget + 0.5) / hours, "step": step, "stats_file": tmp_path / "stats"}
    chosen = int(random.choice([1, 60_000, 10**6, random.integers(1, 10**6)]))
    flags |= {"threshold": chosen / 1e6} if seed % 4 else {}
    *_, given, tight, paper = cli("evaluate", **write_case(tmp_path, positives, negatives), **flags).splitlines()

    lines = list(zip((paper, tight.removeprefix("tight: ")), slow.thresholds(negatives, budget, shift), strict=True))
    if "threshold" in flags:
        lines.append((given.removeprefix("given: "), chosen))
    for line, threshold in lines:
        alarms, misses = slow.alarms(negatives, threshold, shift), sum(scores.max() < threshold for scores in positives)
        rates = f"FA {alarms}/{hours:.2f}h = {alarms / hours:.6f}/h  FRR {misses}/6 = {100 * misses / 6:.4f}%"
        assert line == f"threshold {threshold / 1e6:.6f}  {rates}"

    expected, threshold = "", 0.0
    while threshold <= 1:
        alarms = max(slow.alarms([scores / 1e6 for scores in negatives], threshold, shift), 1e-6)
        expected += (
            f"{threshold:.6f} {alarms / hours:.6f} {sum(s.max() / 1e6 < threshold for s in positives) / 6:.6f}\n"
        )
        threshold += step
    assert (tmp_path / "stats").read_text() == expected


@kit.needs_golden
def test_stats_file_is_compute_dets(cli, tmp_path):
    det = kit.GOLDEN / "det"
    cli(
        "evaluate",
        score_file=det / "score.txt",
        test_data=det / "data.list",
        keyword="<WAKE>",
        stats_file=tmp_path / "stats",
    )
    assert (tmp_path / "stats").read_bytes() == (det / "stats.txt").read_bytes()


def test_the_script_prints_the_papers_line_last_and_imports_neither_torch_nor_numba(tmp_path):
    flags = [f"--{name}={value}" for name, value in write_case(tmp_path, [[900_000]], [[0, 500_000]]).items()]
    run = subprocess.run(
        [sys.executable, "-X", "importtime", kit.ROOT / "frr_at_fa_exact.py", *flags],
        capture_output=True,
        text=True,
        check=True,
    )
    assert run.stdout.startswith("positives 1, fillers 1, hours 0.0000\n")
    assert run.stdout.endswith("\nthreshold 0.500001  FA 0/0.00h = 0.000000/h  FRR 0/1 = 0.0000%\n")
    assert re.search(r"\| +numpy$", run.stderr, re.M) and not re.search(r"\| +(torch|numba)$", run.stderr, re.M)


def test_caveats_stand_beside_the_result(cli, tmp_path):
    out = cli("evaluate", **write_case(tmp_path, [[10**6]], [[10**6] * 200]))
    assert "too few negative hours" in out and "tie at 1.000000" in out
    assert "note" not in cli("evaluate", **write_case(tmp_path, [[9]], [[5] * 200]), fa_target=9000)


def test_the_first_line_for_a_key_and_keyword_wins(cli, tmp_path):
    flags = write_case(tmp_path, [[900_000]], [[0, 500_000]])
    expected, path = cli("evaluate", **flags), flags["score_file"]
    path.write_text("u0 <ELSE> 0\nstranger <WAKE> 1\n" + path.read_text() + "u0 <WAKE> 0\n")
    assert cli("evaluate", **flags) == expected


def test_a_file_cut_anywhere_is_refused(cli, tmp_path):
    flags = write_case(tmp_path, [[0] * 9 + [123_456, 0, 0, 0, 0, 900_000]], [[0, 500_000]])
    whole, expected = flags["score_file"].read_bytes(), cli("evaluate", **flags)
    for size in range(len(whole) - 1):
        flags["score_file"].write_bytes(whole[:size])
        assert "score.txt" in cli.refuses("evaluate", **flags)
    flags["score_file"].write_bytes(whole[:-1])
    assert cli("evaluate", **flags) == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"duration": 1000}, r"score.txt:1: 100 scores cover 1.00 s, but the `duration` at .*data.list:2 is 1000"),
        ({"txt": "<WAKE>"}, "every utterance is <WAKE>"),
        ({"txt": 1}, "cannot tell if the label 1"),
        ({"txt": None}, "data.list:2: no `txt`"),
        ({"key": "absent"}, "no <WAKE> line for 1 key.*absent"),
        ({"duration": -1}, "data.list:2.*duration"),
    ],
)
def test_a_list_at_odds_with_the_scores_is_refused(cli, tmp_path, change, cause):
    flags = write_case(tmp_path, [[900_000]], [[5] * 100])
    first, second = kit.read_rows(flags["test_data"])
    kit.write_rows(flags["test_data"], [first, second | change])
    assert re.search(cause, cli.refuses("evaluate", **flags, stats_file=tmp_path / "stats"))
    assert not (tmp_path / "stats").exists()


def test_an_absent_keyword_lists_those_that_exist(cli, tmp_path):
    flags = write_case(tmp_path, [[1]], [[1]])
    assert "its labels are <WAKE>, <FILLER>" in cli.refuses("evaluate", **flags | {"keyword": "wkae"})
    assert "also an input" in cli.refuses("evaluate", **flags, stats_file=flags["score_file"])
