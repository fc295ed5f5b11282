"""A user's statistics, losses and classifiers in the stages, and the mistakes that they may make."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import wakeheads as wh
from tests import kit
from wakeheads.heads import extended
from wakeheads.heads.pools import RowLayout

MINE = """
import numpy as np
import wakeheads as wh

class Nearest:
    def fit(self, x, y):
        self.direction = x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0)

    def decision_function(self, x):
        return (x * self.direction).mean(axis=1)

wh.add_statistic("low", lambda h, p: h.min(axis=1))
wh.add_statistic("energy", lambda h, p: np.square(h).mean(axis=2))
wh.add_variant("mine", ["low", "peak", "energy"])
wh.add_loss("squared", lambda m: np.maximum(0, 1 - m) ** 2)
wh.add_classifier("nearest", Nearest())
"""


@pytest.fixture(autouse=True)
def undo_additions():
    with extended([]):
        yield


@pytest.fixture
def examples():
    random = np.random.default_rng(0)
    is_keyword = np.arange(60) < 20
    return (random.normal(size=(60, 5)) + is_keyword[:, None]).astype(np.float32), is_keyword


@pytest.mark.parametrize("loss", ["squared", "nearest"])
def test_the_stages_give_what_the_functions_give(cli, score, checkpoint, lists, pools, tmp_path, loss):
    (mine := tmp_path / "mine.py").write_text(MINE)
    head = tmp_path / "h.pt"
    assert "choose from" in cli.refuses("train-head", **pools, out_model=head, variant="mine", loss=loss)
    cli("train-head", **pools, out_model=head, variant="mine", loss=loss, epochs=3, python=mine)
    flags = {
        "checkpoint": checkpoint,
        "test_data": lists / "test.list",
        "jobs": kit.write_jobs(tmp_path / "out", [head]),
    }
    assert "--python" in cli.refuses("score", **flags)
    written = kit.read_score_file(score(lists / "test.list", heads=[head], python=mine) / "h.score")

    with extended([mine]):
        loaded, backbone = wh.load_head(str(head)), wh.load_backbone(checkpoint)
    for row in kit.read_rows(lists / "test.list")[:4]:
        posteriors, hidden = backbone(soundfile.read(row["wav"], dtype="float32")[0])
        times = wh.find_candidates(posteriors[:, 0], loaded.gate)
        x = wh.window_features(hidden, posteriors[:, 0], times, loaded.features)
        assert x.shape == (len(times), backbone.hidden_dim + 1 + 31) and len(times)
        np.testing.assert_allclose(np.array(written[row["key"]])[times], loaded(x), atol=1e-6)

    mine.write_text(MINE.replace("h.min(axis=1)", "h.max(axis=1)"))
    assert "the statistic low has changed" in cli.refuses("score", **flags, python=mine)


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(),
        SVC(),
        KNeighborsClassifier(algorithm="kd_tree"),
        MLPClassifier(4, max_iter=2000, learning_rate_init=0.1),
        HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5),
        make_pipeline(FunctionTransformer(lambda x: np.tanh(x)), LogisticRegression()),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_a_classifier_is_seeded_saved_and_read_back(examples, tmp_path, classifier):
    x, is_keyword = examples
    wh.add_classifier("mine", classifier)
    wh.save_head(tmp_path / "h.pt", wh.train_head(x, is_keyword, "mine", variant="v1"))
    scores = wh.load_head(tmp_path / "h.pt")(x)
    np.testing.assert_array_equal(scores, wh.train_head(x, is_keyword, classifier)(x))
    assert scores[is_keyword].mean() > scores[~is_keyword].mean() + 0.1


def test_a_stored_classifier_may_not_run_other_code(examples, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    wh.add_classifier("mine", LogisticRegression())
    wh.save_head(path := tmp_path / "h.pt", wh.train_head(*examples, "mine", variant="v1"))
    torch.save(torch.load(path) | {"estimator": torch.tensor(list(pickle.dumps(Touch())), dtype=torch.uint8)}, path)
    with pytest.raises(wh.InputError, match="it would run"):
        wh.load_head(path)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("add", "name", "value", "cause"),
    [
        (wh.add_loss, "ce", np.exp, "taken"),
        (wh.add_variant, "v25", ["mean"], "taken by v2.5"),
        (wh.add_variant, "fit", ["mean"], "taken"),
        (wh.add_variant, "../up", ["mean"], "cannot be a name"),
        (wh.add_variant, "mine", ["mean", "minimum"], "name some of"),
        (wh.add_loss, "mine", lambda m: np.exp(-m).mean(), "take no mean"),
        (wh.add_loss, "mine", lambda m: np.exp(-m) / len(m), "that margin alone"),
        (wh.add_loss, "mine", lambda m: torch.exp(-m), "NumPy"),
        (wh.add_loss, "mine", lambda m: np.where(m < -9, np.inf, 0), "infinite"),
        (wh.add_classifier, "mine", LogisticRegression, "no classifier"),
    ],
)
def test_a_faulty_addition_is_refused(add, name, value, cause):
    with pytest.raises(wh.InputError, match=cause):
        add(name, value)


@pytest.mark.parametrize(
    ("statistic", "cause"),
    [
        (lambda h, p: h.min(axis=0), "axis 1"),
        (lambda h, p: h.min(axis=(1, 2)), "gives shape"),
        (lambda h, p: h.max(axis=1) - h.mean(axis=(0, 1)), "other windows"),
        (lambda h: h.min(axis=1), r"\(h, p\)"),
        (lambda h, p: np.abs(h, out=h).max(axis=1), "read-only"),
    ],
)
def test_a_faulty_statistic_is_refused_in_the_stages_and_on_arrays(statistic, cause):
    wh.add_statistic("mine", statistic)
    wh.add_variant("mine", ["mine"])
    with pytest.raises(wh.InputError, match=cause):
        RowLayout.of(["mine"], 15, 8)
    with pytest.raises(wh.InputError, match=cause):
        wh.window_features(np.ones((50, 8)), np.ones(50), np.arange(31), "mine")


def test_arrays_of_the_wrong_kind_are_refused(examples):
    x, is_keyword = examples
    hidden, p = np.ones((9, 5)), np.ones(9)
    for call in (
        lambda: wh.find_candidates(np.ones((9, 2))),
        lambda: wh.window_features(hidden, p[:-1], [1]),
        lambda: wh.window_features(hidden, p, [9]),
        lambda: wh.window_features(hidden, p, [-1]),
        lambda: wh.window_features(hidden, p, [0.5]),
        lambda: wh.train_head(x, np.where(is_keyword, 0, -1)),
        lambda: wh.train_head(x, is_keyword[1:]),
        lambda: wh.train_head(x * np.nan, is_keyword),
        lambda: wh.train_head(x, is_keyword, epochs=0),
        lambda: wh.train_head(x, is_keyword, epochs=1)(x[:, 1:]),
    ):
        with pytest.raises(ValueError):
            call()
    assert wh.window_features(hidden, p, []).shape == (0, 31)
