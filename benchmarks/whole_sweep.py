"""Table 2's sweep from audio, at Mobvoi's size, with the clips of two keywords listed many times over.

python -m benchmarks --only whole_sweep --lists DIR [--beside CHECKOUT] [--scale 0.1]
"""

import tempfile
from pathlib import Path

import numpy as np
import yaml

from benchmarks.harness import THIS_CHECKOUT, Timing, require, run_checkout, run_command
from wakeheads.bundled import bundled
from wakeheads.data.lists import Utterance, read_keys, read_list, write_list
from wakeheads.formats.work_folder import file_digest

SIZES = {"train": 174_592, "dev": 38_530, "test": 73_459}
LABELS = {"<COMPUTER>": "<HI_XIAOWEN>", "<JARVIS>": "<NIHAO_WENWEN>"}
FILLER = "<FILLER>"
HOURS = 262
KEYWORD_SHARE = 0.27
LONGEST_SECONDS = 10
SMALLEST_SCALE = 0.01  # The test list must hold the audited keys, and some more.


def _relabelled(path: Path) -> list[Utterance]:
    data = read_list(path)
    clips = (utterance for utterance in data.utterances if utterance.duration <= LONGEST_SECONDS)
    return [Utterance(u.key, LABELS.get(u.txt, FILLER), u.duration, data.audio_path(u)) for u in clips]


def train_mdtc(lists: Path, folder: Path) -> Path:
    """A short training, since random weights would put every peak over the gate. It is done once."""
    checkpoint = folder / "mdtc" / "final.pt"
    if checkpoint.exists():
        return checkpoint
    for split in ("train", "dev"):
        clips = _relabelled(lists / f"{split}.list")
        write_list(folder / f"{split}.list", [u for i, u in enumerate(clips) if u.txt != FILLER or i % 5 == 0])
    config = yaml.safe_load((bundled("recipes") / "backbones" / "mobvoi_mdtc.yaml").read_text())
    config["dataset_conf"]["batch_conf"]["batch_size"] = 16
    config["training_config"] |= {"max_epoch": 4, "schedule": "cosine", "num_average": 1}
    (folder / "mdtc.yaml").write_text(yaml.safe_dump(config))
    run_command("train", "--config", folder / "mdtc.yaml", "--lists", folder, "--model_dir", checkpoint.parent)
    return checkpoint


def _chances(clips: list[Utterance]) -> np.ndarray:
    """How often to draw each clip. Longer fillers are drawn more often, to reach Mobvoi's mean duration."""
    seconds = np.array([clip.duration for clip in clips])
    is_keyword = np.array([clip.txt != FILLER for clip in clips])
    wanted_seconds = HOURS * 3600 / sum(SIZES.values())
    mixes = []
    for power in np.linspace(-2, 4, 601):
        fillers = np.where(is_keyword, 0, seconds**power)
        mixes.append(KEYWORD_SHARE * is_keyword / is_keyword.sum() + (1 - KEYWORD_SHARE) * fillers / fillers.sum())
    return min(mixes, key=lambda mix: abs(mix @ seconds - wanted_seconds))


def write_lists(lists: Path, folder: Path, scale: float) -> str:
    """Returns their size in words."""
    random = np.random.default_rng(0)
    audited = [key for path in sorted(bundled("audit_lists").glob("*.txt")) for key in read_keys(path)]
    written = []
    for split, full_size in SIZES.items():
        clips = _relabelled(lists / f"{split}.list")
        drawn = [clips[i] for i in random.choice(len(clips), round(scale * full_size), p=_chances(clips))]
        keys = [f"{split}_{number:026x}" for number in range(len(drawn))]
        if split == "test":
            keys[: len(audited)] = audited
        rows = [Utterance(key, clip.txt, clip.duration, clip.wav) for key, clip in zip(keys, drawn, strict=True)]
        write_list(folder / f"{split}.list", rows)
        written += rows
    return f"{len(written):,} clips, {sum(row.duration for row in written) / 3600:.0f} h"


def time_sweep(checkout: Path, checkpoint: Path, lists: Path) -> tuple[Timing, list[str]]:
    """With that checkout's code, in a new work folder. Also returns digests of the baseline's score files."""
    with tempfile.TemporaryDirectory(dir=lists) as work:
        command = ("sweep", "mobvoi", "--checkpoint", checkpoint, "--lists", lists, "--work_dir", work)
        timing = run_checkout(checkout, *command)
        return timing, [file_digest(path) for path in sorted(Path(work).glob("scores/*_baseline.score"))]


def report(lists: Path, kept: Path, folder: Path, beside: Path | None = None, scale: float = 1) -> str:
    """`kept` keeps the backbone from run to run, and `folder` is scratch. `beside` is another commit's checkout."""
    require(scale >= SMALLEST_SCALE, f"the scale must be {SMALLEST_SCALE} or more")
    checkpoint = train_mdtc(lists, kept)
    checkouts = {"This checkout": THIS_CHECKOUT}
    if beside:
        checkouts[f"The checkout {beside.name}"] = beside
    write_lists(lists, folder / "warm", SMALLEST_SCALE)
    size = write_lists(lists, folder, scale)

    lines, seconds, baselines = [f"A sweep of {scale:g} times Mobvoi's size: {size}"], [], []
    for name, checkout in checkouts.items():
        time_sweep(checkout, checkpoint, folder / "warm")  # Compiles the kernels.
        timing, digests = time_sweep(checkout, checkpoint, folder)
        seconds.append(timing.seconds)
        baselines.append(digests)
        lines.append(f"{name}: {timing.seconds:.1f} s, {timing.cpu_seconds:.1f} s of CPU, {timing.megabytes:.0f} MB")
        lines += [f"  {line}" for line in timing.results[1].splitlines() if line.endswith(" s")]
    if beside:
        require(baselines[0] and baselines[0] == baselines[1], "\n".join(["the baselines' scores differ", *lines]))
        lines.append(f"It takes {seconds[0] / seconds[1]:.2f} of the time. The baselines' scores are the same bytes.")
    return "\n".join(lines)
