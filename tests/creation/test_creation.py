"""The whole path on stand-ins: a tiny random Whisper, an encoder distilled from it, and tunes for words."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import soundfile
import torch
from msgspec import structs

import wakeheads as wh
from tests import kit
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.encoder import Encoder
from wakeheads.creation.background import Background
from wakeheads.creation.background_file import StoredBackground, read_background, write_background
from wakeheads.creation.copies import Take
from wakeheads.creation.finished import keywords_of
from wakeheads.creation.learner import Learner
from wakeheads.creation.lessons import FEATURES
from wakeheads.creation.maker import Maker
from wakeheads.creation.method import Method
from wakeheads.creation.pretrained import Pretrained, read_pretrained
from wakeheads.creation.sources import Material, recordings_of
from wakeheads.data.conditions import EverydayMix
from wakeheads.frontend.features import FrontEnd
from wakeheads.heads.verifier.excerpts import Scaling
from wakeheads.heads.verifier.whisper import Whisper, runner
from wakeheads.stream.detector_file import read_detector, write_detector

RATE = kit.RATE
WORD, ALMOST = (500, 2400, 1000, 4200), (500, 2400, 1000, 2400)
# The stand-ins hear too poorly for the default's loud noise and few candidates,
# and have no new speakers to allow for.
MILD = Method(
    mix=EverydayMix(talker=0.5),
    proposer_decay=0.03,
    candidates_per_hour=2500,
    alarm_margin=1,
    unverified_alarm_margin=1,
)
FEW_COPIES = {"keyword_copies": 120, "near_copies": 20, "spoiled_copies": 40, "other_copies": 10}
FEW_CALM_COPIES = {"calm_keyword_copies": 20, "calm_near_copies": 10, "similar_copies": 30, "half_copies": 20}
QUICK = replace(MILD, **FEW_COPIES, **FEW_CALM_COPIES, mined_per_round=60, rounds=2)
# The leeway is the stand-in's own, as the default is set for Whisper.
ONLY_PHRASE_VETOES = {"verifier_near_share": 0.01, "vetoed_depth": 10, "kind_vetoes": 0, "phrase_leeway": 0.5}


def tune(notes, random):
    times = np.arange(int(random.uniform(0.17, 0.21) * RATE)) / RATE
    notes = [np.sin(2 * np.pi * note * random.uniform(0.97, 1.03) * times) * np.hanning(len(times)) for note in notes]
    return (0.3 * np.concatenate(notes)).astype(np.float32)


def said(notes, seed, times=1):
    random = np.random.default_rng(seed)
    samples = np.concatenate([np.pad(tune(notes, random), (2 * RATE, RATE // 2)) for _ in range(times)])
    return (samples + random.normal(0, 1e-3, len(samples))).astype(np.float32)


def babble(seed, notes=40):
    random = np.random.default_rng(seed)
    return tune(np.exp(random.uniform(np.log(300), np.log(6000), notes)), random)


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)
    return path


def wakes(model, samples, **settings):
    detector = wh.Detector(model, **settings)
    return detector.process(samples) + detector.flush()


def best_candidate(model, samples):
    detector = wh.Detector(model)
    return max(detector.candidates(samples) + detector.last_candidates(), key=lambda candidate: candidate.logit)


def made_to_wake_for(clips, model, path):
    """A copy without vetoes, whose threshold lies just under these clips."""
    file = read_detector(model)
    head = structs.replace(file.heads[0], verifier=structs.replace(file.heads[0].verifier, vetoes=[]))
    lowest = min(best_candidate(replace(file, heads=(head,)), clip).logit for clip in clips)
    write_detector(path, replace(file, heads=(structs.replace(head, threshold=lowest - 0.1),)))
    return path


@pytest.fixture(scope="module")
def distilled(cli, whisper_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("distilled")
    rows = [kit.clip_row(folder / f"{number}.wav", babble(number)) for number in range(32)]
    speech = kit.write_rows(folder / "speech.list", rows)
    flags = {"train_data": speech, "background_data": speech, "whisper": whisper_folder, "max_epoch": 8}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)  # The same stand-in on any machine.
        patch.setattr("wakeheads.creation.distil.WIDTH", 32)
        patch.setattr("wakeheads.creation.distil.DEPTH", 1)
        patch.setattr("wakeheads.creation.distil.CMVN_LESSONS", 8)
        cli("distil", **flags, model_dir=folder / "encoder", num_workers=1)
        first = {name: (folder / "encoder" / name).read_bytes() for name in ("encoder.npz", "background.npz")}
        cli("distil", **flags, model_dir=folder / "encoder", num_workers=1)
    assert "epoch" not in cli.log and all((folder / "encoder" / name).read_bytes() == first[name] for name in first)
    return {"encoder": folder / "encoder", "whisper": whisper_folder}


@pytest.fixture(scope="module")
def created(cli, distilled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("created")
    write(folder / "takes" / "all.wav", said(WORD, 0, times=6))
    write(folder / "room" / "chat.wav", babble(99))
    flags = {"recordings": folder / "takes", "background": folder / "room", "no_synthesis": True, "fa_target": 20}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wakeheads.creation.create.Method", lambda: QUICK)
        patch.setattr("wakeheads.creation.forecast.TRIALS", 6)
        out = cli("create", "小爱", **flags, **distilled, out_model=folder / "a.onnx", out_checkpoint=folder / "a.npz")
    assert "6 held-out recorded takes" in out and "95% interval" in out
    return folder / "a.onnx"


def test_whisper_runs_as_transformers_runs_it(whisper_folder):
    import transformers

    samples = np.concatenate([said(WORD, 0), babble(0)])[: 8 * RATE]
    samples *= 0.5 / np.abs(samples).max()
    features = transformers.WhisperFeatureExtractor(chunk_length=8)(samples, sampling_rate=RATE, return_tensors="pt")
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(whisper_folder).model.encoder
    expected = theirs(features.input_features).last_hidden_state[0].detach().numpy()
    exact, int8 = (runner(Whisper(whisper_folder).model(int8).SerializeToString()) for int8 in (False, True))
    np.testing.assert_allclose(exact(samples), expected, atol=1e-3)
    np.testing.assert_allclose(exact(samples / 100), expected, atol=1e-3)
    assert (int8(samples) - expected).std() < 0.05 * expected.std()


def test_the_compiled_encoder_is_the_trained_one():
    torch.manual_seed(0)
    model, samples = Encoder(FEATURES.dim, width=16, depth=2, output_dim=5), babble(0, notes=6)
    features = torch.from_numpy(FrontEnd(FEATURES)(samples))
    clips = Clips(torch.tensor([len(features)]))
    model.cmvn.mean += 10
    model(features, clips)  # Gives the norms some statistics.
    outputs, hidden = (values.detach().numpy() for values in model.eval()(features, clips))
    backbone = wh.Backbone.from_layers(FEATURES, model.layers())
    np.testing.assert_allclose(backbone.logits(samples), outputs, atol=1e-4)
    np.testing.assert_allclose(backbone(samples)[1], hidden, atol=1e-4)


def test_a_stored_background_differs_only_by_its_rounding(tmp_path):
    states = np.random.default_rng(0).normal(0, 3, (640, 20)).astype(np.float32)
    scaling = Scaling(np.zeros((25, 12), np.float32), np.ones(12, np.float32))
    write_background(tmp_path / "b", StoredBackground(Background(states[:, :8], states[:, 8:]), scaling, "e", "w"), 0.3)
    background = read_background(tmp_path / "b").background
    error = np.hstack([background.encoder, background.whisper]) - states
    assert error.std() == pytest.approx(0.3 / 12**0.5, rel=0.05)


def test_a_created_detector_hears_its_word_and_not_half_of_it(created):
    found = wakes(created, said(WORD, 1, times=5))
    assert [detection.keyword for detection in found] == ["<小爱>"] * 5
    assert not wakes(created, np.concatenate([said(WORD[:2], 2), said(WORD[::-1], 3), np.zeros(RATE), babble(100)]))


def test_the_live_detector_scores_as_training_did(created, distilled):
    file, samples = read_detector(created), said(WORD, 4, times=2)
    encoder, stored = read_pretrained(distilled["encoder"])
    learner = Learner(encoder, runner(file.verifier), stored.background, QUICK)
    heads = keywords_of(file, encoder)[0].heads
    frames, logits = learner.candidates(heads, encoder.states(samples), samples)
    detector = wh.Detector(created)
    live = detector.candidates(samples) + detector.last_candidates()
    assert len(frames) >= 2 and [candidate.frame for candidate in live] == frames.tolist()
    is_whole = frames >= 2 * heads.proposer.steps  # The two pad differently before the clip's start.
    assert is_whole.sum() >= 2
    np.testing.assert_allclose(np.array([candidate.logit for candidate in live])[is_whole], logits[is_whole], atol=1e-3)


def test_the_checkpoint_is_a_backbone_that_peaks_at_the_word(created):
    backbone, samples = wh.load_backbone(created.with_suffix(".npz")), said(WORD, 5)
    posteriors, _ = backbone(samples)
    assert posteriors[:, 0].argmax() * backbone.frame_seconds == pytest.approx(len(samples) / RATE - 0.4, abs=0.25)


def test_two_phrases_without_a_verifier_need_no_whisper(distilled, tmp_path, monkeypatch):
    def speak(material, *_):
        random = np.random.default_rng(0)
        notes = WORD if material.phrase == "up" else WORD[::-1]
        material.synthetic = [Take(tune(notes, random), fold=number % 2) for number in range(6)]

    monkeypatch.setattr("wakeheads.creation.create.load_voices", lambda *_: [])
    monkeypatch.setattr("wakeheads.creation.create.synthesise", speak)
    monkeypatch.setattr("wakeheads.creation.forecast.TRIALS", 2)
    settings = {"encoder": distilled["encoder"], "whisper": tmp_path, "verifier": False, "method": QUICK}
    wh.create(["Up!", "down"], tmp_path / "two.onnx", **settings)
    assert wh.Detector(tmp_path / "two.onnx").keywords == ["<UP>", "<DOWN>"]
    for head, notes in enumerate((WORD, WORD[::-1])):
        assert best_candidate(tmp_path / "two.onnx", said(notes, 1)).head == head
    assert read_detector(tmp_path / "two.onnx").verifier is None


def test_adapt_ends_a_kind_of_false_wake_and_keeps_the_word(cli, created, distilled, tmp_path):
    for seed in range(6):
        write(tmp_path / "false" / f"{seed}.wav", said(ALMOST, seed))
    held_out = [said(ALMOST, seed) for seed in range(50, 55)]
    old = made_to_wake_for(held_out, created, tmp_path / "old.onnx")
    before, flags = old.read_bytes(), {"encoder": distilled["encoder"], "false_wakes": tmp_path / "false"}
    cli("adapt", model=old, **flags, out_model=tmp_path / "new.onnx")
    assert all(wakes(old, clip) and not wakes(tmp_path / "new.onnx", clip) for clip in held_out)
    assert len(wakes(tmp_path / "new.onnx", said(WORD, 1, times=5))) == 5
    cli.refuses("adapt", model=old, **flags, out_model=old)
    assert old.read_bytes() == before


def test_vetoes_lower_a_similar_phrase_and_not_the_word(distilled):
    pretrained, random = Pretrained.load(distilled["encoder"], distilled["whisper"]), np.random.default_rng(0)
    takes = [Take(tune(WORD, random), fold=number % 2) for number in range(6)]
    similar = [Take(tune(ALMOST, random), "almost", fold=number % 2) for number in range(6)]
    maker = Maker.of(pretrained, None, replace(QUICK, **ONLY_PHRASE_VETOES), seed=1)
    heads = maker.learn(Material("word", synthetic=takes, similar=similar)).heads

    def lowered(notes):
        clips = [said(notes, seed) for seed in range(5)]
        without, with_vetoes = (
            np.array([maker.learner.best_logit(own, pretrained.encoder.states(clip), clip) for clip in clips])
            for own in (replace(heads, vetoes=[]), heads)
        )
        return without - with_vetoes

    assert len(heads.vetoes) == 1 and lowered(ALMOST).min() > 0.5 > lowered(WORD).max()


def test_adapt_learns_a_missed_way_of_saying_it(cli, created, distilled, tmp_path):
    accent = (500, 1500, 300, 4200)
    for seed in range(4):
        write(tmp_path / "missed" / f"{seed}.wav", said(accent, seed))
    cli("adapt", model=created, encoder=distilled["encoder"], missed=tmp_path / "missed", out_model=tmp_path / "b.onnx")
    held_out = said(accent, 50, times=5)
    assert not wakes(created, held_out) and len(wakes(tmp_path / "b.onnx", held_out)) == 5


def test_recordings_go_to_the_phrase_that_names_their_folder(tmp_path):
    write(tmp_path / "Hey_Atlas" / "a.wav", said(WORD, 0, times=3))
    write(tmp_path / "stop.wav", said(ALMOST, 0, times=2))
    assert list(map(len, recordings_of(["stop", "hey atlas", "other"], tmp_path))) == [2, 3, 0]
    assert list(map(len, recordings_of(["hey atlas"], tmp_path))) == [3]
    assert list(map(len, recordings_of(["anything"], tmp_path / "Hey_Atlas"))) == [3]
    with pytest.raises(wh.InputError, match="subfolder"):
        recordings_of(["stop it"], tmp_path)


def test_create_refuses_what_it_cannot_learn_from(cli, distilled, tmp_path):
    refuses = partial(cli.refuses, "create", out_model=tmp_path / "a.onnx", no_synthesis=True, **distilled)
    write(tmp_path / "silent" / "a.wav", np.zeros(RATE))
    write(
        tmp_path / "chat" / "a.wav",
        np.pad(babble(0), RATE) + np.random.default_rng(0).normal(0, 1e-3, len(babble(0)) + 2 * RATE),
    )
    assert "--recordings" in refuses("atlas")
    assert "distinct" in refuses("atlas", "Atlas!") and "distinct" in refuses("?")
    assert "no speech" in refuses("atlas", recordings=tmp_path / "silent")
    assert "too long" in refuses("atlas", recordings=tmp_path / "chat")
    assert not (tmp_path / "a.onnx").exists()
