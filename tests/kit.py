"""Small made-up corpora and models, and ways to save a file as users do."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import yaml

from tests.sounds import RATE, sound
from wakeheads.backbones.architecture import Architecture
from wakeheads.backbones.clips import Clips
from wakeheads.backbones.modules import KwsModel
from wakeheads.data.keywords import format_dictionary
from wakeheads.frontend.features import FrontEnd
from wakeheads.frontend.settings import FeatureSettings

ROOT = Path(__file__).parent.parent
GOLDEN = ROOT.parent / "shared" / "golden"
needs_golden = pytest.mark.skipif(not GOLDEN.is_dir(), reason="wekws's reference outputs are not beside the checkout")

KEYWORDS = ["<HEY_SNIPS>", "<OTHER_WORD>"]
SHAPES = {
    "ds_tcn": Architecture("ds_tcn", 40, 24, 2, 3, 4),
    "tcn": Architecture("tcn", 40, 16, 2, 2, 3),
    "mdtc": Architecture("mdtc", 40, 20, 2, 2, 5, 2),
    "gru": Architecture("gru", 40, 20, 2, 2),
}
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def clip_row(path, samples, txt="<FILLER>", rate=RATE, **format):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **format)
    return {"key": path.stem, "txt": txt, "duration": len(samples) / rate, "wav": str(path)}


def write_corpus(folder, sizes=(48, 16, 24)):
    random = np.random.default_rng(0)
    for split, size in zip(("train", "dev", "test"), sizes, strict=True):
        rows = []
        for i in range(size):
            word = (0, -1, 1, -1)[i % 4]
            samples, txt = sound(random, random.uniform(0.9, 1.4), word), [*KEYWORDS, "<FILLER>"][word]
            rows.append(clip_row(folder / "audio" / f"{split}_{i}.wav", samples, txt) | {"spk": f"{split}{i % 5}"})
        write_rows(folder / f"{split}.list", rows)
    return folder


def random_model(kind="ds_tcn", seed=0):
    torch.manual_seed(seed)
    model = KwsModel(SHAPES[kind]).eval()
    model.global_cmvn.mean += 15
    model.global_cmvn.istd /= 2
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.5, 1.5)
    features = torch.from_numpy(FrontEnd(FeatureSettings())(sound(np.random.default_rng(0), 1.2)))
    with torch.no_grad():  # Put the posteriors on both sides of the gate.
        logits, linear = model(features, Clips(torch.tensor([len(features)])))[0], model.classifier["linear"]
        linear.weight /= logits.std(0)[:, None]
        linear.bias.copy_((linear.bias - logits.mean(0)) / logits.std(0) - 2.5)
    return model


def config_for(kind):
    shape = SHAPES[kind]
    backbone = {"type": kind.removeprefix("ds_"), "ds": kind == "ds_tcn", "num_layers": shape.depth}
    if kind != "gru":
        backbone["kernel_size"] = shape.kernel_size
    if kind == "mdtc":
        backbone |= {"num_stack": shape.stacks, "stack_size": shape.depth}
    features = {"feats_type": "fbank", "fbank_conf": {"num_mel_bins": 40, "dither": 1.0}}
    return {"dataset_conf": features, "model": {"hidden_dim": shape.hidden_dim, "backbone": backbone}}


def write_yaml(path, content):
    path.write_text(yaml.safe_dump(content, sort_keys=False), "utf-8")
    return path


def write_model(folder, kind="ds_tcn", seed=0):
    (folder / "dict").mkdir(parents=True)
    torch.save(random_model(kind, seed).state_dict(), folder / "model.pt")
    write_yaml(folder / "config.yaml", config_for(kind))
    for name, text in format_dictionary(KEYWORDS).items():
        (folder / "dict" / name).write_text(text)
    return folder / "model.pt"


def write_recipe(path, checkpoint, **changes):
    grid = {"variants": ["v1", "v3"], "losses": ["ce"], "seeds": [1, 2], "training": {"epochs": 3, "batch_size": 64}}
    return write_yaml(path, {"name": "toy", "checkpoint": str(checkpoint), **grid, "fa_target": 900, **changes})


def write_jobs(folder, heads=(), keyword="<HEY_SNIPS>", **changes):
    folder.mkdir(parents=True, exist_ok=True)
    job = {"name": "job", "keyword": keyword, "heads": list(map(str, heads)), "gated_dir": str(folder)}
    (folder / "jobs.json").write_text(
        json.dumps([job | {"baseline_out": str(folder / "baseline.score")} | changes], indent=1)
    )
    return folder / "jobs.json"


def read_score_file(path):
    lines = (line.split() for line in path.read_text("utf-8").splitlines())
    return {key: np.array(scores, float) for key, _, *scores in lines}


def contents(folder, pattern="**/*"):
    return {str(p.relative_to(folder)): p.read_bytes() for p in sorted(folder.glob(pattern)) if p.is_file()}


class Payload:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")
