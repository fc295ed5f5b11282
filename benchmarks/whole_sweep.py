"""Table 2's sweep from audio, at Mobvoi's size, with the clips of two keywords listed many times over."""

from pathlib import Path

import numpy as np
import yaml

from benchmarks.harness import run_command
from wakeheads.bundled import bundled
from wakeheads.data.lists import Utterance, read_keys, read_list, write_list

SIZES = {"train": 174_592, "dev": 38_530, "test": 73_459}
LABELS = {"<COMPUTER>": "<HI_XIAOWEN>", "<JARVIS>": "<NIHAO_WENWEN>"}
HOURS, KEYWORD_SHARE, LONGEST = 262, 0.27, 10


def _relabelled(path: Path) -> list[Utterance]:
    data = read_list(path)
    clips = (utterance for utterance in data.utterances if utterance.duration <= LONGEST)
    return [Utterance(u.key, LABELS.get(u.txt, "<FILLER>"), u.duration, data.audio_path(u)) for u in clips]


def train_mdtc(lists: Path, folder: Path) -> Path:
    """A short training, since random weights would put every peak over the gate. It resumes."""
    for split in ("train", "dev"):
        clips = _relabelled(lists / f"{split}.list")
        write_list(folder / f"{split}.list", [u for i, u in enumerate(clips) if u.txt != "<FILLER>" or i % 5 == 0])
    config = yaml.safe_load((bundled("recipes") / "backbones" / "mobvoi_mdtc.yaml").read_text())
    config["dataset_conf"]["batch_conf"]["batch_size"] = 16
    config["training_config"] |= {"max_epoch": 4, "schedule": "cosine", "num_average": 1}
    (folder / "mdtc.yaml").write_text(yaml.safe_dump(config))
    run_command("train", "--config", folder / "mdtc.yaml", "--lists", folder, "--model_dir", folder / "mdtc")
    return folder / "mdtc" / "final.pt"


def write_lists(lists: Path, folder: Path) -> float:
    """Longer fillers are drawn more often, to reach Mobvoi's hours. Returns the hours."""
    random, wanted, total = np.random.default_rng(0), HOURS * 3600 / sum(SIZES.values()), 0.0
    audited = [key for path in sorted(bundled("audit_lists").glob("*.txt")) for key in read_keys(path)]
    for split, size in SIZES.items():
        clips = _relabelled(lists / f"{split}.list")
        seconds, is_keyword = np.array([u.duration for u in clips]), np.array([u.txt != "<FILLER>" for u in clips])
        fillers = (~is_keyword * seconds**power for power in np.linspace(-2, 4, 601))
        mixes = (
            KEYWORD_SHARE * is_keyword / is_keyword.sum() + (1 - KEYWORD_SHARE) * own / own.sum() for own in fillers
        )
        drawn = random.choice(len(clips), size, p=min(mixes, key=lambda mix: abs(mix @ seconds - wanted)))
        keys = (audited if split == "test" else []) + [f"{split}_{number:026x}" for number in range(size)]
        write_list(
            folder / f"{split}.list",
            [
                Utterance(key, clips[i].txt, clips[i].duration, clips[i].wav)
                for key, i in zip(keys, drawn, strict=False)
            ],
        )
        total += seconds[drawn].sum() / 3600
    return total


def report(lists: Path, kept: Path, folder: Path) -> str:
    checkpoint, hours = train_mdtc(lists, kept), write_lists(lists, folder)
    found = run_command("sweep", "mobvoi", "--checkpoint", checkpoint, "--lists", folder, "--work_dir", folder / "work")
    stages = [line for line in found.results[1].splitlines() if line.endswith(" s")]
    total = f"{sum(SIZES.values()):,} clips, {hours:.0f} h: {found.seconds:.0f} s, {found.megabytes:.0f} MB"
    return "\n".join([f"A Mobvoi-sized sweep, {total}", *stages])
