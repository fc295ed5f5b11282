"""What wekws's own code gives for tiny random models on a synthetic clip, so that a plain clone can check ours.

With torchaudio installed, `python -m tests.backbones.wekws_outputs WEKWS_CHECKOUT` writes the file again.
"""

import copy
import sys
from pathlib import Path

import numpy as np
import torch

from tests import kit
from wakeheads.backbones.probe import probe_signal

STORED = Path(__file__).with_name("wekws_outputs.npz")
CLIP = np.round(probe_signal(kit.RATE)[:11_000] * 32768).astype(np.int16)
OUTPUTS = 3
TOKEN_LOGIT_SPREAD = 3
TOKENS = "<eps> -1\n<blk> 0\n你 1\n好 2\n"

FBANK = {"feats_type": "fbank", "fbank_conf": {"num_mel_bins": 20}}
MFCC = {"feature_extraction_conf": {"feature_type": "mfcc", "num_mel_bins": 23, "num_ceps": 13}}
STACKED = FBANK | {"context_expansion": True, "context_expansion_conf": {"left": 2, "right": 1}, "frame_skip": 3}
DS_TCN = {"type": "tcn", "ds": True, "num_layers": 4, "kernel_size": 3}
MDTC = {"type": "mdtc", "num_stack": 2, "stack_size": 3, "kernel_size": 3, "hidden_dim": 6, "causal": True}
FSMN = {"type": "fsmn", "input_affine_dim": 7, "num_layers": 2, "linear_dim": 9, "proj_dim": 6, "output_affine_dim": 5}
FSMN |= {"left_order": 4, "right_order": 2, "left_stride": 1, "right_stride": 1}


def _config(features, backbone, criterion="max_pooling", **model):
    model = {"hidden_dim": 6, "preprocessing": {"type": "linear"}, "backbone": backbone, **model}
    return {"dataset_conf": features, "model": model, "training_config": {"criterion": criterion}}


CONFIGS = {
    "ds_tcn": _config(FBANK, DS_TCN),
    "tcn": _config(FBANK, DS_TCN | {"ds": False}),
    "mdtc": _config(MFCC, MDTC),
    "gru": _config(FBANK, {"type": "gru", "num_layers": 2}),
    "stacked": _config(STACKED, DS_TCN | {"num_layers": 2}),
    "ctc": _config(FBANK, DS_TCN | {"num_layers": 2}, "ctc", activation={"type": "identity"}),
    "fsmn": _config(
        STACKED, FSMN, "ctc", preprocessing={"type": "none"}, classifier={"type": "identity", "dropout": 0.1}
    ),
    "commands": _config(MFCC, MDTC | {"num_stack": 1}, "ce", classifier={"type": "global", "dropout": 0.5}),
}


def run_wekws(config, samples, outputs):
    """A random model's state, and its posteriors and hidden states. wekws must be importable."""
    from torchaudio.compliance import kaldi
    from wekws.dataset import processor
    from wekws.model.cmvn import GlobalCMVN
    from wekws.model.kws_model import init_model

    data = config["dataset_conf"]
    conf = data.get("feature_extraction_conf") or data[f"{data['feats_type']}_conf"]
    wave, sizes = torch.tensor(samples).float()[None], {"num_mel_bins": conf["num_mel_bins"]}
    is_mfcc = conf.get("feature_type", data.get("feats_type")) == "mfcc"
    rows = [{"feat": kaldi.mfcc(wave, num_ceps=conf["num_ceps"], **sizes) if is_mfcc else kaldi.fbank(wave, **sizes)}]
    if data.get("context_expansion"):
        rows = processor.context_expansion(rows, **data["context_expansion_conf"])
    features = next(processor.frame_skip(rows, data.get("frame_skip", 1)))["feat"][None]

    torch.manual_seed(0)
    model = init_model(copy.deepcopy(config["model"]) | {"input_dim": features.shape[2], "output_dim": outputs})
    model.global_cmvn = GlobalCMVN(features[0].mean(0), 1 / features[0].std(0), True)
    cache = None if config["model"]["backbone"]["type"] == "gru" else torch.zeros(0, 0, 0)
    criterion = config["training_config"].get("criterion", "max_pooling")
    seen = []
    last_layer = getattr(model.backbone, "out_linear2", model.classifier)
    last_layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0]))
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm1d):
                module.momentum = None  # One pass then sets its statistics, which keeps every layer alive.
                module.weight.uniform_(0.5, 1)
                module.bias.uniform_(-0.2, 0.2)
            if isinstance(module, torch.nn.Linear) and config["model"]["backbone"]["type"] == "fsmn":
                torch.nn.init.kaiming_normal_(module.weight)  # With torch's default, its outputs hardly vary.
        model.train()(features, cache)
        if criterion == "ctc":  # Among thousands of equal tokens, any posterior would be within the tolerance.
            spread = model.eval()(features, cache)[0][0].std(0).mean()
            last_layer.linear.weight *= TOKEN_LOGIT_SPREAD / spread
        found = model.eval()(features, cache)[0][0]
    if criterion != "max_pooling":
        found = found.softmax(-1)
    return model.state_dict(), found.numpy(), seen[-1].reshape(features.shape[1], -1).numpy()


def write_model(folder, config, state):
    kit.write_yaml(folder / "config.yaml", config)
    torch.save(state, folder / "model.pt")
    return folder / "model.pt"


def _stored(name):
    with np.load(STORED) as arrays:
        return {part: arrays[f"{name}/{part}"] for part in ("layout", "numbers", "posteriors", "hidden")}


def write_stored(name, folder):
    """The checkpoint of one of `CONFIGS`, with its config and any tokens beside it."""
    stored, state, used = _stored(name), {}, 0
    for entry in stored["layout"].tolist():
        key, *shape = entry.split()
        size = torch.Size(map(int, shape))
        state[key] = torch.tensor(stored["numbers"][used : used + size.numel()]).reshape(size)
        used += size.numel()
    if CONFIGS[name]["training_config"]["criterion"] == "ctc":
        (folder / "dict").mkdir()
        (folder / "dict" / "dict.txt").write_text(TOKENS, "utf-8")
    return write_model(folder, CONFIGS[name], state)


def expected(name):
    return _stored(name)["posteriors"], _stored(name)["hidden"]


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    arrays = {}
    for name, config in CONFIGS.items():
        state, arrays[f"{name}/posteriors"], arrays[f"{name}/hidden"] = run_wekws(config, CLIP, OUTPUTS)
        arrays[f"{name}/layout"] = [" ".join([key, *map(str, tensor.shape)]) for key, tensor in state.items()]
        arrays[f"{name}/numbers"] = torch.cat([tensor.float().ravel() for tensor in state.values()]).numpy()
    np.savez_compressed(STORED, **arrays)
