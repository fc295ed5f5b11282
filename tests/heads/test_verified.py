"""`fit --verifier`, with a small random Whisper: what is scored is what a detector does."""

from dataclasses import replace
from functools import partial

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
from wakeheads.heads.fit.learner import Learner, Method
from wakeheads.heads.verifier.excerpts import excerpt_before
from wakeheads.heads.verifier.whisper import runner
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.stages.fit import clips_of
from wakeheads.stages.score import ScoreFile, score_arrays
from wakeheads.stages.verify import end_of_excerpt


@pytest.fixture(scope="module")
def fit(cli, checkpoint, lists, whisper_folder):  # noqa: F811
    def run(path, **flags):
        splits = {"train_list": lists / "train.list", "dev_list": lists / "dev.list"}
        flags = {"checkpoint": checkpoint, "keyword": "hey snips", "whisper": whisper_folder, **flags}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(rounds.run_rounds, "__defaults__", (rounds.ROUNDS[:3],))
            patch.setattr(verified, "MOST_ROUNDS", 2)
            patch.setattr(verified, "SCALING_EXCERPTS", 16)
            patch.setattr(
                "wakeheads.stages.fit.VerifierMethod",
                lambda: verified.VerifierMethod(candidates_per_hour=2000, keyword_copies=32),
            )
            cli("fit", **splits, verifier=True, fa_target=1800, out_model=path, **flags)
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


def check_logits(checkpoint, lists, head, samples_heard):
    """A logit is the verifier's best shift, and a share of the proposer's."""
    check, hear, rows = head.verification, runner(head.verification.model), kit.read_rows(lists / "test.list")
    found, proposed = (scored(checkpoint, own, lists / "test.list") for own in (head, head.proposer))
    passing = {(c, t): z for c, t, z, _ in zip(*proposed, strict=True) if z >= check.gate}
    assert 0 < len(found.logits) <= len(passing) < len(proposed.logits)
    for clip, frame, logit, _ in list(zip(*found, strict=True))[::5]:
        heard = samples_heard(frame)
        states = hear(excerpt_before(soundfile.read(rows[clip]["wav"], dtype="float32")[0], heard + -heard % 1280))
        expected = (check.weights @ states.ravel()).max() + check.bias + check.proposer_weight * passing[clip, frame]
        assert logit == pytest.approx(expected, abs=1e-4)


def test_logits_behind_a_checkpoint(checkpoint, lists, fitted):
    check_logits(checkpoint, lists, wh.load_head(fitted), lambda frame: (frame + 15) * 160 + 400)


def test_logits_behind_a_function_at_another_rate(fit, lists, tmp_path):
    model = write_spectrum_backbone(tmp_path / "model.py", rate=8000)
    check_logits(
        model, lists, wh.load_head(fit(tmp_path / "head.pt", checkpoint=model)), lambda frame: (frame + 9) * 320
    )


def test_it_learns_from_the_audio_that_led_up_to_each_proposal(lists, tmp_path, monkeypatch):
    """The proposer goes by loudness, and the stand-in for Whisper gives each step's level and pitch."""

    def hear(excerpt):
        spectra = np.abs(np.fft.rfft(excerpt.reshape(25, 1280))) ** 2
        bands = spectra[:, 32:352].reshape(25, 16, 20).sum(axis=2)
        return np.float32(10 * bands / bands.sum())

    monkeypatch.setattr(verified, "runner", lambda model: hear)
    backbone = wh.load_backbone(write_spectrum_backbone(tmp_path / "model.py", rate=8000))
    clips = clips_of(backbone, read_list(lists / "train.list"), [backbone.dictionary.lookup(0)], PassOptions())
    clips = replace(clips, mix=lambda scene, around, random: scene, partial=0)
    by_loudness = Learner(0, backbone.hidden_dim, 0.02, Method(gate=0.2)).finished()
    method = verified.VerifierMethod(candidates_per_hour=1e5, keyword_copies=96, negatives=100, decay=0.01)
    learner = verified.VerifierLearner(by_loudness, 0, 0.02, method)
    verified.Gatherer(clips, b"", partial(end_of_excerpt, backbone.engine), seed=1).gather([learner])

    keywords, negatives = np.array(learner.keywords), np.array(learner.negatives)
    assert len(keywords) == 96 and len(negatives) >= 100
    assert set(keywords.sum(axis=2).argmax(axis=1) - keywords.shape[1]) <= {-4, -3, -2}  # It looks 160 ms ahead.
    check = learner.finished(b"").verification
    weights = check.weights.reshape(method.shifts, 25, -1)[:, -keywords.shape[1] :]
    ours, others = (np.einsum("nsw,ksw->nk", own, weights).max(axis=1) for own in (keywords, negatives))
    assert (ours[:, None] > others).mean() > 0.8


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
