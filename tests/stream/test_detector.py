"""The paper's heads and fitted ones, exported and run live."""

import json
import zipfile

import numpy as np
import onnx
import pytest
import torch

from tests import kit, slow
from tests.stream import standins
from tests.stream.standins import AUDIO, in_chunks
from wakeheads import Detector
from wakeheads.errors import InputError
from wakeheads.heads.features import Features
from wakeheads.stream.detector_file import read_detector, write_detector
from wakeheads.stream.feature_program import record

HEADS = ("paper", "fit")


@pytest.fixture(scope="module", params=kit.SHAPES)
def exported(request, cli, lists, tmp_path_factory):
    """A folder with a model, one of the paper's heads and a fitted one, their scores of AUDIO, and the export."""
    folder = tmp_path_factory.mktemp(request.param)
    model, dev = kit.write_model(folder, request.param), lists / "dev.list"
    paper, fitted = (folder / f"{name}.pt" for name in HEADS)
    pools = {"train_feats": folder / "pool", "dev_feats": folder / "pool"}
    cli("extract", checkpoint=model, test_data=dev, output_dir=folder / "pool", pre_thresh=0.05)
    cli("train-head", **pools, dev_list=dev, out_model=paper, variant="v3", epochs=9, target_fa=900)
    fit = {"train_list": lists / "train.list", "dev_list": dev, "keyword": "hey snips", "fa_target": 900}
    cli("fit", checkpoint=model, out_model=fitted, **fit)
    data = kit.write_rows(folder / "list", [kit.clip_row(folder / "audio.wav", AUDIO)])
    cli("score", checkpoint=model, test_data=data, jobs=kit.write_jobs(folder, [paper, fitted]))
    cli("export", "--heads", paper, fitted, checkpoint=model, out_model=folder / "detector.onnx")
    return folder


@pytest.mark.parametrize("size", [7, 160, 1279, len(AUDIO)])
def test_streaming_equals_offline(exported, size):
    every_candidate = in_chunks(Detector(exported / "detector.onnx", threshold=0, window_shift=1), AUDIO, size)
    alarms = in_chunks(Detector(exported / "detector.onnx"), AUDIO / 32768, max(size, 100))
    for name in HEADS:
        scores = kit.read_score_file(exported / f"{name}.score")["audio"]
        found = [(round(hit.time * 100), hit.score) for hit in every_candidate if hit.head == name]
        assert found and found == [(t, scores[t]) for t in np.flatnonzero(scores)]
        threshold = 1 / (1 + np.exp(-torch.load(exported / f"{name}.pt")["logit_threshold"]))
        fired = [round(hit.time * 100) for hit in alarms if hit.head == name]
        assert fired == slow.alarm_frames(scores, threshold, 50)
    assert alarms and {hit.keyword for hit in alarms} == {"<HEY_SNIPS>"}


def test_a_head_brings_its_gate_and_threshold(exported):
    stored = read_detector(exported / "detector.onnx").heads
    assert stored[0].proposer.gate == 0.05
    for name, head in zip(HEADS, stored, strict=True):
        assert head.threshold == torch.load(exported / f"{name}.pt")["logit_threshold"] != 0
    assert Detector(exported / "detector.onnx", sensitivity=900).heads == list(stored)


def test_a_detection_comes_15_frames_after_its_peak_and_reset_is_a_new_object(exported):
    detector = Detector(exported / "detector.onnx", threshold=0)
    expected = in_chunks(detector, AUDIO, 999)
    detector.process(AUDIO[:12_345].tobytes() + b"x")
    detector.reset()
    detector.process(AUDIO[:240].tobytes())
    chunks = AUDIO[240:-80].reshape(-1, 160)
    timed = [(frame, hit) for frame, chunk in enumerate(chunks) for hit in detector.process(chunk.tobytes())]
    assert timed and all(frame == round(hit.time * 100) + 15 for frame, hit in timed)
    assert sorted([hit for _, hit in timed] + detector.flush()) == sorted(expected)


def test_the_graph_fires_when_the_detector_does(exported):
    onnx.checker.check_model(exported / "detector.onnx", full_check=True)
    assert {node.domain for node in onnx.load(exported / "detector.onnx").graph.node} == {""}
    standins.assert_graph_fires_with(Detector(exported / "detector.onnx"), exported / "detector.onnx", AUDIO / 32768)


@pytest.mark.parametrize("name", ["ds_tcn", "typed"])
def test_a_released_file_is_rewritten_as_a_graph_that_runs_alone(name, tmp_path):
    from tests.fixtures.inputs import write_inputs

    with zipfile.ZipFile(kit.ROOT / "tests/fixtures/0.1.0.zip") as archive:
        old = archive.extract(f"{name}.onnx", tmp_path)
    write_detector(tmp_path / "new.onnx", read_detector(old))
    stream = write_inputs(tmp_path)
    standins.assert_graph_fires_with(Detector(old), tmp_path / "new.onnx", stream / 32768)


def test_bytes_may_be_cut_anywhere(demo, speech):
    samples, expected = speech
    assert in_chunks(Detector(demo), samples.tobytes(), 2561) == expected
    assert in_chunks(Detector(demo), bytearray(samples.tobytes()), 99_999) == expected


@pytest.mark.parametrize("weights", [(0, 1), (1, 1), (1, -1), (0, 0, 0, 0, 0, 1)])
def test_a_word_is_heard_once_on_any_channel(demo, speech, weights):
    samples, expected = speech[0][:160_000], [hit for hit in speech[1] if hit.time < 9]
    found = in_chunks(Detector(demo), samples[:, None] / 32768 * weights, 4000)
    assert [hit for hit in found if hit.time < 9] == expected


def test_recorded_features_are_the_features():
    def spread(h, p):
        return np.clip(np.log1p(np.abs(h[:, ::2] - 1).var(axis=1)), 0.1, None) * p + h[:, -1, :] ** 2

    features = Features("mine", 3, {"min": lambda h, p: np.min(h, axis=1), "spread": spread})
    random = np.random.default_rng(0)
    h, p = random.normal(size=(5, 7, 4)).astype(np.float32), random.random((5, 1), np.float32)
    np.testing.assert_array_equal(record(features, 4)(h, p), features(h, p))
    for statistic in (lambda h, p: np.median(h, axis=1), lambda h, p: h.mean(axis=0), lambda h, p: p if p else -p):
        with pytest.raises(InputError, match="the variant mine cannot be exported"):
            record(Features("mine", 3, {"other": statistic}), 4)


def test_a_users_statistic_is_exported_and_then_needs_no_python(cli, checkpoint, pools, tmp_path):
    (mine := tmp_path / "mine.py").write_text(
        "import numpy as np, wakeheads as wh\n"
        "wh.add_statistic('min', lambda h, p: h.min(axis=1))\n"
        "wh.add_statistic('odd', lambda h, p: np.tanh(-h[:, ::3].sum(axis=1)) * np.exp(p) + np.square(p) ** 1.5)\n"
        "wh.add_statistic('spread', lambda h, p: np.log1p(h.var(axis=1)))\n"
        "wh.add_variant('mine', ['min', 'odd', 'spread'])\n"
    )
    head, model = tmp_path / "head.pt", tmp_path / "mine.onnx"
    cli("train-head", **pools, out_model=head, variant="mine", python=mine, epochs=3, target_fa=900)
    cli("export", checkpoint=checkpoint, heads=head, python=mine, out_model=model, threshold=0.2)
    data = kit.write_rows(tmp_path / "list", [kit.clip_row(tmp_path / "audio.wav", AUDIO)])
    cli("score", checkpoint=checkpoint, test_data=data, python=mine, jobs=kit.write_jobs(tmp_path, [head]))
    scores = kit.read_score_file(tmp_path / "head.score")["audio"]
    expected = [(t, scores[t]) for t in slow.alarm_frames(scores, 0.2, 50)]
    assert [(round(hit.time * 100), hit.score) for hit in in_chunks(Detector(model), AUDIO, 1000)] == expected
    standins.assert_graph_fires_with(Detector(model), model, AUDIO / 32768)


def test_the_backbone_alone_is_exported_for_wekws(cli, checkpoint, head, tmp_path):
    cli("export", checkpoint=checkpoint, format="wekws", out_model=tmp_path / "a.onnx")
    assert [given.name for given in onnx.load(tmp_path / "a.onnx").graph.input] == ["input", "cache"]
    assert "not a whole detector" in cli.refuses("listen", "-", model=tmp_path / "a.onnx")
    assert "--heads" in cli.refuses(
        "export", checkpoint=checkpoint, format="wekws", heads=head, out_model=tmp_path / "b"
    )
    assert "--heads" in cli.refuses("export", checkpoint=checkpoint, out_model=tmp_path / "b")


def test_a_damaged_file_is_refused(tmp_path):
    with zipfile.ZipFile(kit.ROOT / "tests/fixtures/0.1.0.zip") as archive:
        write_detector(tmp_path / "good.onnx", read_detector(archive.extract("ds_tcn.onnx", tmp_path)))
    model = onnx.load(tmp_path / "good.onnx")
    text = model.metadata_props[0].value
    column = json.loads(text)["heads"][0]["column"]
    for old, new in (
        ('"source":3', '"source":99'),
        (f'"column":{column}', '"column":7'),
        ('"num_mel_bins":', '"num_mel_bins":1'),
        ('"version":2', '"version":3'),
        ('"operation":"mean"', '"operation":"tofile"'),
        ('"operation":"sqrt"', '"operation":"load"'),
        ('"context":15', '"context":99999999'),
    ):
        assert old in text
        model.metadata_props[0].value = text.replace(old, new)
        onnx.save(model, tmp_path / "bad.onnx")
        with pytest.raises(InputError, match=r"bad\.onnx"):
            Detector(tmp_path / "bad.onnx")


def test_wrong_samples_are_refused():
    detector = Detector()
    for samples in (
        np.zeros((2, 1280)),
        np.zeros((2, 2, 2)),
        np.array([np.nan]),
        AUDIO.astype(float),
        np.array([2**20]),
    ):
        with pytest.raises(ValueError, match="samples must be"):
            detector.process(samples)
    with pytest.raises(ValueError, match="1 channel"):
        detector.process(np.zeros((9, 2)))
