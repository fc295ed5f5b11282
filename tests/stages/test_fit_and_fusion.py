import re
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

from tests import kit, slow
from tests.heads.spectrum_backbone import write_spectrum_backbone
from wakeheads.backbones.loader import load_backbone
from wakeheads.data.lists import read_list
from wakeheads.errors import InputError
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.warps import warp_set
from wakeheads.heads.files import load_head
from wakeheads.heads.fit.learner import choose_features
from wakeheads.heads.probes import size_of
from wakeheads.metrics import to_scores
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.score import with_thresholds


@pytest.fixture(scope="module")
def fit(cli, checkpoint, lists):
    def run(path, checkpoint=checkpoint, fa_target=600, **flags):
        splits = {"train_list": lists / "train.list", "dev_list": lists / "dev.list"}
        cli("fit", checkpoint=checkpoint, **splits, keyword="hey snips", fa_target=fa_target, out_model=path, **flags)
        return path

    return run


@pytest.fixture(scope="module")
def fitted(fit, tmp_path_factory):
    return fit(tmp_path_factory.mktemp("fitted") / "fit.pt", num_workers=3)


@pytest.fixture(scope="module")
def on_spectra(cli, fit, tmp_path_factory):
    """A backbone, its fitted head for more hours than dev has, and what `fit` printed."""
    folder = tmp_path_factory.mktemp("spectra")
    model = write_spectrum_backbone(folder / "model.py")
    return model, fit(folder / "fit.pt", checkpoint=model, fa_target=0.5), cli.out


def test_fit_says_when_dev_is_too_short_for_the_target(on_spectra):
    assert "too few negative hours" in on_spectra[2]


def test_a_threshold_still_parts_the_classes_where_every_score_rounds_to_1(on_spectra, lists):
    backbone, head = load_backbone(on_spectra[0]), load_head(on_spectra[1])
    sure = replace(head, classifier=replace(head.classifier, bias=head.classifier.bias + 100))
    keyword = backbone.dictionary.lookup(0)
    pairs = [(keyword, head), (keyword, sure)]
    (plain, raised), _ = with_thresholds(backbone, read_list(lists / "dev.list"), pairs, 1500, PassOptions())
    assert to_scores(raised.head.threshold).round(6) == 1
    assert raised.head.threshold == pytest.approx(plain.head.threshold + 100, abs=1e-3)
    assert (raised.point.misses, raised.point.alarms) == (plain.point.misses, plain.point.alarms)
    assert raised.point.frr < 0.5


def test_fit_tells_words_apart_that_the_backbone_cannot(cli, score, on_spectra, lists):
    model, head, _ = on_spectra
    folder = score(lists / "test.list", heads=[head], checkpoint=model)

    def misses(name):
        flags = {"test_data": lists / "test.list", "keyword": "hey snips", "fa_target": 600, "frame_shift": 20}
        return int(re.findall(r"FRR (\d+)/6", cli("evaluate", score_file=folder / name, **flags))[-1])

    assert misses("fit.score") <= 1 and misses("baseline.score") >= 5


def test_a_fitted_head_carries_its_gate_and_is_the_same_on_any_number_of_threads(score, fit, fitted, lists, tmp_path):
    head = fitted
    assert head.read_bytes() == fit(tmp_path / "again.pt", num_workers=1).read_bytes()
    saved = torch.load(head, weights_only=True)
    own, same, higher = (
        kit.contents(score(lists / "test.list", heads=[head], **gate), "fit.score")
        for gate in ({}, {"pre_thresh": saved["pre_thresh"]}, {"pre_thresh": 0.1})
    )
    assert own == same != higher


@pytest.mark.parametrize(
    ("history", "cause"),
    [([0, 17], "history"), ([-501, 0], "history"), ([3, 3], "history"), ([0, np.inf], "infinity"), ([0, 5], "sizes")],
)
def test_a_history_that_does_not_fit_is_refused(fitted, tmp_path, history, cause):
    torch.save(torch.load(fitted) | {"history": history}, tmp_path / "bad.pt")
    with pytest.raises(InputError, match=cause):
        load_head(tmp_path / "bad.pt")


def test_a_head_that_overflows_writes_no_scores(cli, checkpoint, lists, fitted, tmp_path):
    saved = torch.load(fitted)
    torch.save(saved | {"sd": torch.full_like(saved["sd"], 1e-38), "mu": saved["mu"] + 1e9}, tmp_path / "bad.pt")
    jobs = kit.write_jobs(tmp_path, [tmp_path / "bad.pt"])
    assert "NaN" in cli.refuses("score", checkpoint=checkpoint, test_data=lists / "test.list", jobs=jobs)
    assert not list(tmp_path.glob("*.score"))


@pytest.mark.parametrize("hidden_dim", [64, 133, 134, 256, 285, 286, 512, 998])
def test_the_head_stays_under_2000_parameters(hidden_dim):
    features = choose_features(hidden_dim, 0.01)
    assert size_of(features, hidden_dim) + 1 < 2000
    assert (features.context, features.look_back) == (15, 150 if hidden_dim < 998 else 15)


@pytest.mark.parametrize("seconds", [1.1, 43])
def test_fusing_around_candidates_equals_fusing_everywhere(score, checkpoint, head, fitted, tmp_path, seconds):
    row = kit.clip_row(tmp_path / "a.wav", kit.sound(np.random.default_rng(3), seconds + 1)) | {
        "start": 1,
        "duration": seconds,
    }
    folder = score(kit.write_rows(tmp_path / "list", [row]), heads=[head, fitted], fuse_warps=True, pre_thresh=0.15)
    v3, own = torch.load(head), torch.load(fitted)
    engine = load_backbone(checkpoint).engine
    samples = soundfile.read(row["wav"], start=16_000)[0]
    warped = []
    for warp in warp_set("kaldi", engine.settings):
        features = FrontEnd(engine.settings, [warp])(samples)
        warped.append(engine.from_features(features, np.array([len(features)])))
    baseline, *gated = (kit.read_score_file(folder / f"{name}.score")["a"] for name in ("baseline", "head", "fit"))
    times = slow.candidates(warped[10][0][:, 0], 0.15)
    assert times and np.flatnonzero(baseline).tolist() == times
    for t in times[:: len(times) // 12 + 1] + times[-3:]:
        assert baseline[t] == pytest.approx(np.mean([p[t, 0] for p, _ in warped]), abs=1e-6)
        features = (
            [slow.features(slow.window(h[:, :24], t, 15), p[t, 0], "v3") for p, h in warped],
            [slow.fitted_features(h[:, :24], t, p[t, 0], 15, own["history"]) for p, h in warped],
        )
        for saved, x, scores in zip((v3, own), features, gated, strict=True):
            standardised = (torch.tensor(np.array(x)).float() - saved["mu"]) / saved["sd"]
            logits = torch.nn.functional.linear(standardised, **saved["state_dict"])
            assert scores[t] == pytest.approx(logits.sigmoid().mean().item(), abs=5e-6)
