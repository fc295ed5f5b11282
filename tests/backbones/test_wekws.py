import itertools
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import yaml
from msgspec import structs
from scipy.special import log_softmax, softmax

from tests import kit
from tests.backbones import wekws_outputs
from tests.backbones.wekws_outputs import CLIP, CONFIGS, write_stored
from wakeheads.backbones.checkpoint import Checkpoint
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.config import find_config
from wakeheads.backbones.engines.text_keyword import TextKeywords
from wakeheads.backbones.loader import load_backbone
from wakeheads.backbones.runtime_graph import format_runtime_model
from wakeheads.backbones.typed_keywords import Tokens, chain_trellis, spell_keywords
from wakeheads.commands.wekws import WekwsClassifier
from wakeheads.errors import InputError
from wakeheads.frontend.features import FrontEnd

CHECKOUT = os.environ.get("WEKWS")
EXAMPLES = sorted(Path(CHECKOUT).glob("examples/*/s0/conf/*.yaml")) if CHECKOUT else []


def assert_agrees(checkpoint, posteriors, hidden):
    criterion = find_config(None, checkpoint).criterion
    if criterion == "ce":
        classes = checkpoint.with_name("classes.txt")
        classes.write_text("".join(f"word{number} {number}\n" for number in range(len(posteriors))))
        classifier = WekwsClassifier(checkpoint, dictionary=classes)
        found = classifier.logits([CLIP / 32768], FrontEnd(classifier.settings))[0].softmax(0)
    else:
        backbone = load_backbone(checkpoint, keywords=["你好"] if criterion == "ctc" else [])
        found, found_hidden = backbone(CLIP)
        np.testing.assert_allclose(found_hidden, hidden, rtol=0, atol=1e-3)
        if criterion == "ctc":
            found = softmax(backbone.logits(CLIP), axis=1)
            assert np.ptp(posteriors, axis=0).max() > 0.5
    np.testing.assert_allclose(found, posteriors, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", CONFIGS)
def test_tiny_models_agree_with_wekws(name, tmp_path):
    assert_agrees(write_stored(name, tmp_path), *wekws_outputs.expected(name))


@pytest.mark.parametrize("name", ["ds_tcn", "tcn", "mdtc", "gru", "stacked"])
def test_the_models_that_we_train_agree_with_wekws(name, tmp_path):
    weights = Checkpoint(write_stored(name, tmp_path))
    config = find_config(None, weights.path)
    features = torch.from_numpy(FrontEnd(config.features)(CLIP))
    logits, _ = weights.model(config)(features, Clips(torch.tensor([len(features)])))
    np.testing.assert_allclose(logits.sigmoid().detach(), wekws_outputs.expected(name)[0], rtol=0, atol=1e-4)


@pytest.mark.skipif(not CHECKOUT, reason="set WEKWS to a checkout of wekws, and install torchaudio")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: f"{path.parts[-4]}/{path.stem}")
def test_every_example_config_agrees_with_wekws(example, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT)
    for module in [name for name in sys.modules if name.split(".")[0] == "wekws"]:
        monkeypatch.delitem(sys.modules, module)
    config = yaml.safe_load(example.read_text())
    outputs = {"ctc": 2599, "ce": 11}.get(config["training_config"].get("criterion"), 2)
    state, posteriors, hidden = wekws_outputs.run_wekws(config, CLIP, outputs)
    (tmp_path / "tokens.txt").write_text(f"{wekws_outputs.TOKENS}last {outputs - 1}\n", "utf-8")
    assert_agrees(wekws_outputs.write_model(tmp_path, config, state), posteriors, hidden)


@pytest.mark.parametrize(
    ("name", "with_config", "advice"),
    [
        ("ctc", True, "wakeheads keyword TEXT"),
        ("fsmn", True, "wakeheads keyword TEXT"),
        ("fsmn", False, "its config to `wakeheads keyword`"),
        ("commands", True, "wakeheads commands evaluate"),
        ("commands", False, "wakeheads commands evaluate"),
        ("stacked", False, "stacked frames.*--config"),
    ],
)
def test_a_model_that_gives_no_keywords_is_refused_with_true_advice(name, with_config, advice, tmp_path):
    checkpoint = write_stored(name, tmp_path)
    if not with_config:
        (tmp_path / "config.yaml").unlink()
    with pytest.raises(InputError, match=advice):
        load_backbone(checkpoint)


@pytest.mark.parametrize("sign", ["many outputs", "mostly blank", "its dictionary"])
def test_a_ctc_checkpoint_without_its_config_is_refused(sign, tmp_path):
    checkpoint = write_stored("ctc", tmp_path)
    state = torch.load(checkpoint)
    (tmp_path / "config.yaml").unlink()
    if sign != "its dictionary":
        shutil.rmtree(tmp_path / "dict")
    if sign == "many outputs":
        state |= {"classifier.linear.weight": torch.zeros(40, 6), "classifier.linear.bias": torch.zeros(40)}
    if sign == "mostly blank":
        state["classifier.linear.bias"][0] = 9
    torch.save(state, checkpoint)
    with pytest.raises(InputError, match=r"CTC model.*--config"):
        load_backbone(checkpoint)


def test_keywords_are_spelled_in_either_numbering_of_tokens(tmp_path):
    def tokens(text, outputs=5):
        (tmp_path / "tokens.txt").write_bytes(kit.SAVED_AS["powershell"](text))
        return Tokens(tmp_path / "tokens.txt", outputs)

    from_one = tokens("<eps> 0\n<blk> 1\n你 2\n好 3\nhi 4\nA 5\n")
    assert from_one.outputs == tokens("<blk> 0\n你 1\n好 2\nhi 3\nA 4\n").outputs == {"你": 1, "好": 2, "hi": 3, "A": 4}
    assert spell_keywords(["<Ni_Hao>=你好好", "Hi aa"], from_one) == {
        "<NI_HAO>": ["你", "好", "好"],
        "<HI_AA>": ["hi", "A", "A"],
    }
    with pytest.raises(InputError, match="no token 吗"):
        from_one.spell("你好吗")
    with pytest.raises(InputError, match="word pieces"):
        tokens("<blk> 0\n▁hi 1\nh 2\ni 3\na 4\n").spell("hi")
    with pytest.raises(InputError, match="5 outputs"):
        tokens("<HI_XIAOWEN> 0\n<NIHAO_WENWEN> 1\n")


@pytest.mark.parametrize("spelling", [[1], [1, 2], [2, 2], [1, 2, 1]])
def test_a_typed_keywords_score_is_that_of_its_best_alignment(spelling):
    logits = np.random.default_rng(len(spelling)).normal(0, 2, (6, 3)).astype(np.float32)
    log_probs, best = log_softmax(logits, axis=1), np.zeros(6)
    for start, end in itertools.combinations(range(7), 2):
        for path in itertools.product(range(3), repeat=end - start):
            if path[-1] and [token for token, _ in itertools.groupby(path) if token] == spelling:
                score = np.exp(log_probs[range(start, end), path].sum() / len(spelling))
                best[end - 1] = max(best[end - 1], score)
    readout = TextKeywords([chain_trellis(spelling)])
    np.testing.assert_allclose(readout(logits, np.array([6]), readout.new_state())[:, 0], best, atol=1e-6)


@pytest.mark.parametrize("name", ["ds_tcn", "tcn", "mdtc", "gru", "ctc"])
def test_the_runtime_model_is_driven_as_wekws_drives_it(name, tmp_path):
    backbone = load_backbone(write_stored(name, tmp_path), keywords=["你"] if name == "ctc" else [])
    model = format_runtime_model(backbone)
    onnx.checker.check_model(onnx.load_from_string(model), full_check=True)
    session = onnxruntime.InferenceSession(model)
    metadata = session.get_modelmeta().custom_metadata_map
    cache = np.zeros((1, int(metadata["cache_dim"]), int(metadata["cache_len"])), np.float32)
    fbank = FrontEnd(structs.replace(backbone.engine.settings, kind="fbank"))(CLIP)
    found = []
    for chunk in np.split(fbank, [1, 3, 40]):
        output, cache = session.run(["output", "r_cache"], {"input": chunk[None], "cache": cache})
        found.append(output[0])
    np.testing.assert_allclose(np.concatenate(found), wekws_outputs.expected(name)[0], rtol=0, atol=1e-4)


def test_a_front_end_that_the_runtimes_lack_is_refused(tmp_path):
    with pytest.raises(InputError, match="unstacked"):
        format_runtime_model(load_backbone(write_stored("stacked", tmp_path)))
