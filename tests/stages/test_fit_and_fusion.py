import numpy as np
import pytest
import soundfile
import torch

from tests import kit, slow
from wakeheads.backbones.loader import load_backbone
from wakeheads.fitting.learner import Method, untrained_head
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.warps import warp_set
from wakeheads.heads.features import span_of


def test_fit_beats_the_backbone_and_carries_its_gate_and_threshold(cli, score, checkpoint, lists, tmp_path):
    flags = {
        "checkpoint": checkpoint,
        "train_list": lists / "train.list",
        "dev_list": lists / "dev.list",
        "keyword": "hey snips",
    }
    cli("fit", **flags, fa_target=600, out_model=(head := tmp_path / "fit.pt"), num_workers=3)
    cli("fit", **flags, fa_target=600, out_model=tmp_path / "again.pt", num_workers=1)
    assert head.read_bytes() == (tmp_path / "again.pt").read_bytes()

    def evaluate(split, name):
        scores = score(lists / f"{split}.list", heads=[head]) / name
        return cli(
            "evaluate", score_file=scores, test_data=lists / f"{split}.list", keyword="hey snips", fa_target=600
        ).split()

    saved = torch.load(head, weights_only=True)
    assert evaluate("dev", "fit.score")[-9] == f"{saved['threshold']:.6f}"
    assert evaluate("test", "fit.score")[-3] < evaluate("test", "baseline.score")[-3]
    own, same, higher = (
        kit.contents(score(lists / "test.list", heads=[head], **gate), "fit.score")
        for gate in ({}, {"pre_thresh": saved["pre_thresh"]}, {"pre_thresh": 0.1})
    )
    assert own == same != higher


@pytest.mark.parametrize("hidden_dim", [64, 133, 134, 256, 285, 286, 512, 998])
def test_the_head_stays_under_2000_parameters(hidden_dim):
    assert len((head := untrained_head(hidden_dim, Method())).weight) + 1 < 2000
    assert span_of([head.window]) == (15, 150 if hidden_dim < 998 else 15) and max(head.history, default=0) <= 16


@pytest.mark.parametrize("seconds", [1.1, 43])
def test_fusing_around_candidates_equals_fusing_everywhere(score, checkpoint, head, tmp_path, seconds):
    row = kit.clip_row(tmp_path / "a.wav", kit.sound(np.random.default_rng(3), seconds + 1)) | {
        "start": 1,
        "duration": seconds,
    }
    folder, saved = score(kit.write_rows(tmp_path / "list", [row]), fuse_warps=True, pre_thresh=0.15), torch.load(head)
    engine = load_backbone(checkpoint).engine
    samples = soundfile.read(row["wav"], start=16_000)[0]
    warped = []
    for warp in warp_set("kaldi", engine.settings):
        features = FrontEnd(engine.settings, [warp])(samples)
        warped.append(engine.from_features(features, np.array([len(features)])))
    baseline, gated = (kit.read_score_file(folder / name)["a"] for name in ("baseline.score", "head.score"))
    times = slow.candidates(warped[10][0][:, 0], 0.15)
    assert times and np.flatnonzero(baseline).tolist() == times
    for t in times[:: len(times) // 12 + 1] + times[-3:]:
        assert baseline[t] == pytest.approx(np.mean([p[t, 0] for p, _ in warped]), abs=1e-6)
        x = torch.tensor(
            np.array([slow.features(slow.window(h[:, :24], t, 15), p[t, 0], "v3") for p, h in warped])
        ).float()
        logits = torch.nn.functional.linear((x - saved["mu"]) / saved["sd"], **saved["state_dict"])
        assert gated[t] == pytest.approx(logits.sigmoid().mean().item(), abs=5e-6)
