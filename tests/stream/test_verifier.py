"""Detectors of an encoder, peaks and a verifier, alone and several at once."""

import dataclasses

import numpy as np
import onnx
import pytest
from msgspec.structs import replace

from tests.stream import standins
from tests.stream.standins import LONG_AUDIO, detector_file, in_chunks
from wakeheads import Detector
from wakeheads.errors import InputError
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.stream.candidates import excerpt_end, peak_frames
from wakeheads.stream.contents import Peaks
from wakeheads.stream.detector_file import read_detector, write_detector
from wakeheads.stream.models import Models
from wakeheads.stream.verifier import Verifier


@pytest.fixture
def runs(monkeypatch):
    """Grows by one with each verification."""
    seen, run = [], Verifier.__call__
    monkeypatch.setattr(Verifier, "__call__", lambda self, samples: seen.append(1) or run(self, samples))
    return seen


def candidates(detector, samples, size):
    found = [
        own for start in range(0, len(samples), size) for own in detector.candidates(samples[start : start + size])
    ]
    return found + detector.last_candidates()


@pytest.mark.parametrize(("verified", "quantile"), [(False, 0.5), (True, 0.97), (True, 0)])
def test_candidates_follow_the_rules_however_the_audio_is_cut(tmp_path, verified, quantile):
    file = detector_file(verified=verified, quantile=quantile)
    write_detector(tmp_path / "a.onnx", file)
    detector, (expected, _) = Detector(tmp_path / "a.onnx"), standins.slow_candidates(file, LONG_AUDIO)
    whole = candidates(detector, LONG_AUDIO, len(LONG_AUDIO))
    found = sorted((own.head, own.frame, own.logit) for own in whole)
    assert len(found) > 5 and [own[:2] for own in found] == [own[:2] for own in expected]
    assert [own[2] for own in found] == pytest.approx([own[2] for own in expected], abs=1e-4)
    for size in (333, 1280, 50_001):
        assert sorted(candidates(detector, LONG_AUDIO, size)) == sorted(whole)


def test_a_caller_may_reuse_its_buffer():
    detector, buffer, found = Detector(detector_file()), np.zeros(1280, np.float32), []
    for buffer[:] in standins.calls_of(LONG_AUDIO):
        found += detector.candidates(buffer)
    assert found and found == detector.new_stream().candidates(LONG_AUDIO)


def test_the_offline_rules_are_the_live_ones():
    z = np.array([5, 5, 0, 1, 1, 0, 0, -1, 2, 3], np.float32)
    assert peak_frames(z, Peaks(gate=1, before=1, after=1)).tolist() == [0, 3, 9]
    assert peak_frames(z, Peaks(gate=1, before=2, after=0)).tolist() == [0, 8, 9]
    assert peak_frames(z[:0], Peaks(gate=1, before=2, after=2)).tolist() == []
    detector = Detector(detector_file())
    for call, chunk in enumerate(standins.calls_of(LONG_AUDIO), 1):
        for found in detector.candidates(chunk):
            assert found.decided == call * 1280 == excerpt_end(standins.SETTINGS, found.frame, after=2)


def test_a_flood_of_candidates_has_a_bounded_cost(runs):
    detector, seconds = Detector(detector_file(names="a", quantile=0)), len(LONG_AUDIO) // 16_000
    proposed = candidates(Detector(detector_file(names="a", quantile=0, verified=False)), LONG_AUDIO, 1280)
    runs.clear()
    candidates(detector, LONG_AUDIO, 1280)
    assert len(proposed) > 2 * len(runs) and seconds < len(runs) <= 8 + seconds


def test_keywords_share_verifications_and_do_not_crowd_each_other_out(runs):
    file = detector_file(names="abcdefghij", quantile=0)
    detector = Detector(file)
    runs.clear()
    together = candidates(detector, LONG_AUDIO, 1280)
    assert len(runs) == len({found.decided for found in together}) < len(together)
    alone = candidates(Detector(dataclasses.replace(file, heads=file.heads[:1])), LONG_AUDIO, 1280)
    assert [found for found in together if found.head == 0] == alone


def test_several_files_share_what_they_can_and_fire_as_they_do_alone(tmp_path, runs):
    files = [
        detector_file("ab", seed=1),
        detector_file("c", seed=2),
        detector_file("d", seed=3, verified=False),
        detector_file("e", seed=4, trunk_seed=9),
    ]
    paths = [tmp_path / f"{number}.onnx" for number in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        write_detector(path, file)
    alone = [in_chunks(Detector(path), LONG_AUDIO, 5000) for path in paths]
    together = Detector([*paths, str(paths[0])])
    assert all(alone) and together.keywords == ["<A>", "<B>", "<C>", "<D>", "<E>"]
    expected = sorted((hit for hits in alone for hit in hits), key=lambda hit: (hit.time, hit.head))
    assert in_chunks(together, LONG_AUDIO, 777) == expected
    models = Models(paths)
    assert len(models.encoders) == 2 and len({check.verifier for check in models.checks.values()}) == 1

    write_detector(tmp_path / "copy.onnx", read_detector(paths[0]))
    assert (tmp_path / "copy.onnx").read_bytes() == paths[0].read_bytes()
    twice = Detector([paths[0], tmp_path / "copy.onnx"])
    runs.clear()
    twice.process(LONG_AUDIO), twice.flush()
    assert len(runs) == standins.slow_candidates(files[0], LONG_AUDIO)[1]


def test_files_of_two_sample_rates_are_refused():
    other = detector_file(settings=FeatureSettings(sample_rate=8000))
    with pytest.raises(InputError, match="8000 Hz"):
        Detector([detector_file(), other])


def test_sensitivity_is_each_keywords_own():
    def thresholds(**settings):
        return [head.threshold for head in Detector(file, **settings).heads]

    file = detector_file()
    assert thresholds(sensitivity=0.1) == [2, 2]
    assert thresholds(sensitivity={"b": 100}) == [0, -1]
    assert thresholds(threshold=0.5) == pytest.approx([0, 0], abs=1e-5)
    with pytest.raises(InputError, match="no keyword <C>; it has <A>, <B>"):
        thresholds(sensitivity={"c": 1})
    file = dataclasses.replace(file, heads=tuple(replace(head, tail=None) for head in file.heads))
    with pytest.raises(InputError, match="does not record"):
        thresholds(sensitivity=1)


@pytest.mark.parametrize(("verified", "quantile"), [(False, 0.5), (True, 0.97), (True, 0)])
def test_the_graph_fires_when_the_detector_does(tmp_path, verified, quantile):
    write_detector(tmp_path / "a.onnx", detector_file(verified=verified, quantile=quantile))
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    standins.assert_graph_fires_with(Detector(tmp_path / "a.onnx"), tmp_path / "a.onnx", LONG_AUDIO)


@pytest.mark.parametrize(
    "settings",
    [
        FeatureSettings(left_context=2, right_context=2, frame_skip=3),
        FeatureSettings(right_context=20, frame_skip=9),
        FeatureSettings("mfcc", num_mel_bins=30, num_ceps=20, sample_rate=22_050, window_type="hamming"),
    ],
)
def test_the_graph_takes_frames_that_do_not_divide_a_call(tmp_path, settings):
    write_detector(tmp_path / "a.onnx", detector_file(quantile=0.5, settings=settings))
    standins.assert_graph_fires_with(Detector(tmp_path / "a.onnx"), tmp_path / "a.onnx", LONG_AUDIO)


def test_a_verifier_may_not_read_other_files_or_be_of_another_size(tmp_path):
    write_detector(tmp_path / "a.onnx", file := detector_file())
    model = onnx.load(tmp_path / "a.onnx")
    choice, *_ = (node for node in model.graph.node if node.op_type == "If")
    tensor = onnx.helper.get_node_attr_value(choice, "then_branch").initializer[-1]
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    (tmp_path / "b.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="external"):
        Detector(tmp_path / "b.onnx")
    for size in (0, 1, standins.PARTS + 1):
        head = replace(file.heads[0], verifier=replace(file.heads[0].verifier, weight=[1.0] * size))
        with pytest.raises(ValueError, match="does not fit the verifier"):
            write_detector(tmp_path / "c.onnx", dataclasses.replace(file, heads=(head,)))
