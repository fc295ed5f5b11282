import ast
import json

import numpy as np
import pytest

from benchmarks import thresholds as benchmark
from tests import kit
from wakeheads.metrics import Tail, Trials, estimate_tail, pick_threshold, to_logits, to_scores


def negatives(logits, hours, positives=()):
    """A clip with one candidate for each logit, and one negative without any."""
    scores = np.float32([*positives, *logits])
    clips = np.arange(len(scores) + 1)
    is_positive = clips < len(positives)
    seconds = np.full(len(clips), 3600 * hours / (~is_positive).sum())
    return Trials.from_candidates(clips[:-1], 0 * clips[:-1], scores, is_positive=is_positive, seconds=seconds)


@pytest.mark.parametrize(("hours", "target"), [(2, 0.2), (2, 1), (30, 0.1), (30, 1), (30, 10)])
def test_the_true_rate_is_near_the_target_and_in_the_interval(hours, target):
    """200 alarms an hour at logit 0, thinning out by e for each 1.5."""
    random, rates, covered = np.random.default_rng(0), [], []
    for _ in range(40):
        picked = pick_threshold(negatives(random.exponential(1.5, 200 * hours), hours), target)
        rates.append(200 * np.exp(-picked.logit / 1.5))
        covered.append(picked.low <= rates[-1] <= picked.high)
        assert picked.fa_per_hour == pytest.approx(target, rel=1e-4)
    assert 0.5 <= np.median(rates) / target <= 1.5 and np.mean(covered) >= 0.9


def test_less_audio_gives_a_margin_and_a_wider_interval():
    """Both have 100 alarms an hour over the logit 0."""
    short, long = (estimate_tail(negatives(np.linspace(0, 5, 100 * hours), hours)) for hours in (1, 9))
    assert short.rate_at(0) == pytest.approx(100 * 2) and long.rate_at(0) == pytest.approx(100 * 1.2)
    assert short.threshold(50).high > 3 * long.threshold(50).high > 3 * 50


def test_the_scale_of_a_heads_logits_does_not_matter():
    logits = np.random.default_rng(0).normal(size=50)
    wide, narrow = (pick_threshold(negatives(logits * scale, hours=2), 0.3).logit for scale in (5, 0.2))
    assert wide / 5 == pytest.approx(narrow / 0.2, rel=1e-4)


def test_logits_part_what_six_decimals_tie():
    trials = negatives(np.linspace(10, 16, 40), hours=2, positives=np.linspace(25, 30, 20))
    assert np.round(to_scores([16, 25]), 6).tolist() == [1, 1]
    point = trials.at(pick_threshold(trials, 0.5).logit)
    assert (point.alarms, point.misses) == (0, 0)


@pytest.mark.parametrize("logits", [[], [-9], [-9, -8]])
def test_without_alarms_to_go_by_the_threshold_still_rejects(logits):
    picked = pick_threshold(negatives(logits, hours=0.5), 1)
    assert to_scores(picked.logit) > 0.2 and "too few negative hours" in picked.note


@pytest.mark.parametrize("logits", [np.zeros(500), np.repeat([1.0, 2.0, 3.0], 50), np.linspace(-5, 5, 3000)])
def test_thresholds_rise_as_the_target_falls_and_survive_json(logits):
    tail = estimate_tail(negatives(logits, hours=5))
    assert Tail.from_dict(json.loads(json.dumps(tail.as_dict()))) == tail
    picked = [tail.logit_at(target) for target in (1e6, 100, 10, 1, 0.1, 0)]
    assert picked == sorted(picked) and picked[-1] > logits.max()


def test_scores_and_logits_are_inverse():
    np.testing.assert_allclose(to_scores(to_logits([0, 1e-6, 0.5, 0.999999])), [0, 1e-6, 0.5, 0.999999])
    assert to_logits(0.999999) < to_logits(1) < np.inf


def test_only_the_evaluation_picks_a_threshold_on_the_clips_that_it_judges():
    """Whatever sets a head's or a detector's threshold must get it from a `Tail`."""
    callers = {
        path.relative_to(kit.ROOT / "wakeheads").as_posix()
        for path in (kit.ROOT / "wakeheads").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("tight", "paper")
    }
    outside = {caller for caller in callers if not caller.startswith("metrics/")}
    assert outside == {"cli/evaluation.py", "stages/compare.py", "stages/detector_results.py"}


def test_the_benchmark_counts_a_clip_as_often_as_it_is_drawn():
    logits = np.float32([5, 1, 2, 3])
    is_positive, seconds = np.array([True, False, False, False]), np.full(4, 3600.0)
    system = benchmark.System("", is_positive, seconds, np.array([0, 1, 1, 3]), np.arange(4) * 99, logits, logits / 10)
    trials, written = system.trials(np.array([0, 1, 1, 2, 3]))
    assert trials.hours == 4 and [trials.at(logit).alarms for logit in (1, 2, 3)] == [5, 3, 1]
    assert written.at(0.15).alarms == 3


def test_the_benchmark_runs(checkpoint, lists, head, capsys):
    benchmark.main([*map(str, (checkpoint, lists, head)), "--fa_target", "900", "--draws", "2"])
    rows = [line.split("|")[1:3] for line in capsys.readouterr().out.splitlines() if line.startswith("| v3 ce")]
    assert [rule.strip() for _, rule in rows] == [benchmark.TAIL, benchmark.PLAIN, benchmark.ORACLE] * 3
