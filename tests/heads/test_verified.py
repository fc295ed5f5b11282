"""`fit --verifier`, with a small random Whisper: what is scored is what a detector does."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

import wakeheads as wh
from tests import kit
from tests.creation.conftest import whisper_folder  # noqa: F401
from tests.heads.spectrum_backbone import write_spectrum_backbone
from wakeheads.data import audio
from wakeheads.data.lists import read_list
from wakeheads.heads.fit import rounds, verified
from wakeheads.heads.verifier.excerpts import excerpt_before
from wakeheads.heads.verifier.whisper import runner
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.score import ScoreFile, score_arrays


@pytest.fixture(scope="module")
def fit(cli, checkpoint, lists, whisper_folder):  # noqa: F811
    def run(path, **flags):
        splits = {"train_list": lists / "train.list", "dev_list": lists / "dev.list"}
        flags = {"checkpoint": checkpoint, "keyword": "hey snips", "whisper": whisper_folder, **flags}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(rounds.run_rounds, "__defaults__", (rounds.ROUNDS[:3],))
            patch.setattr(verified, "MOST_ROUNDS", 4)
            patch.setattr(verified, "SCALING_EXCERPTS", 16)
            patch.setattr(
                "wakeheads.stages.fit.VerifierMethod", lambda: verified.VerifierMethod(candidates_per_hour=2000)
            )
            cli("fit", **splits, verifier=True, fa_target=600, out_model=path, **flags)
        return path

    return run


@pytest.fixture(scope="module")
def fitted(fit, tmp_path_factory):
    return fit(tmp_path_factory.mktemp("verified") / "verified.pt", num_workers=3)


def scored(checkpoint, head, list_path):
    backbone = wh.load_backbone(checkpoint)
    [found], _ = score_arrays(
        backbone, read_list(list_path), [ScoreFile(None, backbone.dictionary.lookup(0), head)], PassOptions()
    )
    return found


def with_no_gate(head):
    return replace(head, verification=replace(head.verification, gate=-1e30))


def test_the_head_is_the_same_on_any_number_of_threads(fit, fitted, tmp_path):
    assert fit(tmp_path / "again.pt", num_workers=1).read_bytes() == fitted.read_bytes()


def test_a_logit_is_the_verifiers_best_shift_and_a_share_of_the_proposers(checkpoint, lists, fitted):
    head, rows = wh.load_head(fitted), kit.read_rows(lists / "test.list")
    check, hear = head.verification, runner(head.verification.model)
    found, proposed = (scored(checkpoint, own, lists / "test.list") for own in (head, head.proposer))
    passing = {(c, t): z for c, t, z, _ in zip(*proposed, strict=True) if z >= check.gate}
    assert 0 < len(found.logits) <= len(passing) < len(proposed.logits)
    for clip, frame, logit, _ in list(zip(*found, strict=True))[::5]:
        heard = (frame + 15) * 160 + 400
        states = hear(excerpt_before(soundfile.read(rows[clip]["wav"], dtype="float32")[0], heard + -heard % 1280))
        expected = (check.weights @ states.ravel()).max() + check.bias + check.proposer_weight * passing[clip, frame]
        assert logit == pytest.approx(expected, abs=1e-4)


def test_the_verifier_has_learnt_the_keyword(checkpoint, lists, fitted):
    head = with_no_gate(wh.load_head(fitted))
    alone = replace(head, verification=replace(head.verification, proposer_weight=0))
    found, is_keyword = scored(checkpoint, alone, lists / "test.list"), np.arange(24) % 4 == 0
    best = np.array([found.logits[found.clips == clip].max(initial=-np.inf) for clip in range(24)])
    assert (best[is_keyword, None] > best[~is_keyword]).mean() > 0.8


def test_a_detector_gives_the_scored_logits_even_in_a_flood(cli, checkpoint, fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "BLOCK_SECONDS", 5)
    random = np.random.default_rng(0)
    samples = np.concatenate([kit.sound(random, 1.3, word) for word in (0, -1, 1) * 4])
    stream = kit.write_rows(tmp_path / "list", [kit.clip_row(tmp_path / "stream.wav", samples)])
    head = with_no_gate(wh.load_head(fitted))
    wh.save_head(tmp_path / "flood.pt", head)
    cli("export", checkpoint=checkpoint, heads=tmp_path / "flood.pt", out_model=tmp_path / "flood.onnx")

    detector = wh.Detector(tmp_path / "flood.onnx")
    live, found = detector.candidates(samples) + detector.last_candidates(), scored(checkpoint, head, stream)
    assert 20 < len(live) < len(scored(checkpoint, head.proposer, stream).frames)
    assert [candidate.frame for candidate in live] == found.frames.tolist()
    np.testing.assert_allclose([candidate.logit for candidate in live], found.logits, atol=1e-5)
    assert detector.heads[0].threshold == pytest.approx(head.threshold)


def test_a_score_file_has_the_verified_scores(score, checkpoint, lists, head, fitted):
    folder = score(lists / "test.list", heads=[fitted, head])
    found, lines = scored(checkpoint, fitted, lists / "test.list"), kit.read_score_file(folder / "verified.score")
    for clip, line in enumerate(lines.values()):
        expected = np.zeros(len(line))
        expected[found.frames[found.clips == clip]] = 1 / (1 + np.exp(-found.logits[found.clips == clip]))
        np.testing.assert_allclose(line, expected, atol=1e-6)
    assert kit.contents(folder, "head.score") == kit.contents(score(lists / "test.list"), "head.score")


def test_it_stands_behind_a_function_at_another_rate(fit, lists, tmp_path):
    model = write_spectrum_backbone(tmp_path / "model.py", rate=8000)
    head = fit(tmp_path / "head.pt", checkpoint=model)
    found = scored(model, head, lists / "test.list")
    fired = set(found.clips[found.logits >= wh.load_head(head).threshold].tolist())
    assert len(fired & set(range(0, 24, 4))) >= 5 and len(fired) < 12


def test_features_alone_do_not_pass_for_the_verified_score(fitted):
    head = wh.load_head(fitted)
    x = np.zeros((1, len(head.classifier.mu)))
    with pytest.raises(wh.InputError, match="needs the audio"):
        head(x)
    assert head.proposer(x).shape == (1,) and head.proposer.threshold is None


@pytest.mark.parametrize("part", ["model", "weights"])
def test_a_damaged_verifier_is_refused(cli, checkpoint, lists, fitted, tmp_path, part):
    saved = torch.load(fitted, weights_only=True)
    saved["verifier"][part] = saved["verifier"][part][..., :-7].clone()
    torch.save(saved, tmp_path / "bad.pt")
    jobs = kit.write_jobs(tmp_path, [tmp_path / "bad.pt"])
    assert "damaged" in cli.refuses("score", checkpoint=checkpoint, test_data=lists / "test.list", jobs=jobs)
