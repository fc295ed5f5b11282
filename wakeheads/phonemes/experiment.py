"""CTC against GTC: one recogniser for each n, with n chosen on dev and tested speaker by speaker."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from wakeheads.backbones.config import Config
from wakeheads.data.lists import leaks
from wakeheads.formats.atomic import write_file
from wakeheads.formats.markup import csv_table, latex_table, markdown_table
from wakeheads.formats.work_folder import open_work_folder
from wakeheads.phonemes.lexicon import Lexicon
from wakeheads.phonemes.model import train_recogniser
from wakeheads.phonemes.scoring import Scores, score_recogniser
from wakeheads.phonemes.transcripts import Transcripts
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.training.settings import RunOptions

log = logging.getLogger(__name__)

FILES = ("results.md", "results.tex", "results.csv")


def run_experiment(
    config: Config,
    splits: Mapping[str, Transcripts],
    lexicon: Lexicon,
    variants: Sequence[int | None],
    work_dir: Path,
    options: RunOptions,
) -> str:
    """Returns the table as Markdown. Finished and interrupted trainings resume."""
    scoring = PassOptions(num_workers=options.num_workers, skip_unreadable=options.skip_unreadable)
    names = {n: str(n or "all") for n in (1, *variants)}
    with open_work_folder(work_dir, "a phonemes experiment", ["models", *FILES]):
        dev, test = {}, {}
        for n, name in names.items():
            log.info("n = %s", name)
            folder = work_dir / "models" / f"n_{name}"
            train_recogniser(config, splits["train"], splits["dev"], lexicon, n, folder, options)
            dev[name], test[name] = (score_recogniser(folder, splits[s], scoring, options.gpu) for s in ("dev", "test"))
        caption, grid = _table(dev, test)
        notes = [
            f"{found.left_out} {split} utterance(s) have unknown words and are left out"
            for split, found in splits.items()
            if found.left_out
        ]
        notes += leaks(splits["test"].data, {split: splits[split].data for split in ("train", "dev")})
        records = [
            {
                "n": name,
                "split": split,
                "reference": kind,
                "edits": sum(e.edits),
                "phonemes": sum(e.lengths),
                "percent": f"{e.percent:.4f}",
            }
            for split, by_n in (("dev", dev), ("test", test))
            for name, scores in by_n.items()
            for kind, e in (scores.errors | ({"oracle": scores.oracle} if scores.oracle else {})).items()
        ]
        texts = (markdown_table(caption, grid, 1, notes), latex_table(caption, grid, 1, notes), csv_table(records))
        for name, text in zip(FILES, texts, strict=True):
            write_file(work_dir / name, text)
    return texts[0]


def speaker_rates(scores: Scores) -> np.ndarray:
    """Empty unless every utterance has a speaker."""
    edits, lengths = Counter[object](), Counter[object]()
    for speaker, own_edits, length in zip(scores.speakers, scores.main.edits, scores.main.lengths, strict=True):
        edits[speaker] += own_edits
        lengths[speaker] += length
    return np.array([] if None in lengths else [edits[speaker] / max(length, 1) for speaker, length in lengths.items()])


def holm(p_values: Sequence[float]) -> np.ndarray:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _table(dev: dict[str, Scores], test: dict[str, Scores]) -> tuple[str, list[list[str]]]:
    chosen, ctc = min(dev, key=lambda name: dev[name].main.percent), test["1"]
    gains = {name: speaker_rates(ctc) - speaker_rates(scores) for name, scores in test.items() if name != "1"}
    gains = {name: gain for name, gain in gains.items() if len(gain) > 1}
    p_values = holm([stats.wilcoxon(gain).pvalue if gain.any() else 1.0 for gain in gains.values()])
    tests = {
        name: [f"{(gain > 0).sum()} of {len(gain)}", f"{p:.2g}"]
        for (name, gain), p in zip(gains.items(), p_values, strict=True)
    }
    oracle = ["Test oracle"] * bool(ctc.oracle)
    grid = [["n", "Dev", *(f"Test, {kind}" for kind in ctc.errors), *oracle, "Speakers better", "Wilcoxon p (Holm)"]]
    for name, scores in test.items():
        rates = [dev[name].main, *scores.errors.values(), *([scores.oracle] if scores.oracle else [])]
        grid.append(
            [
                name + " (chosen on dev)" * (name == chosen),
                *(f"{e.percent:.2f}" for e in rates),
                *tests.get(name, ["", ""]),
            ]
        )
    return f"Phoneme error rate %; dev and the tests against n = 1 use the {next(iter(ctc.errors))}", grid
