"""CTC against GTC: a recogniser for each n and seed, with n chosen on dev and tested speaker by speaker."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from wakeheads.backbones.config import Config
from wakeheads.data.lists import leaks
from wakeheads.formats.atomic import write_file
from wakeheads.formats.code_identity import package_identity
from wakeheads.formats.markup import csv_table, latex_table, markdown_table
from wakeheads.formats.work_folder import fingerprint, open_work_folder
from wakeheads.phonemes.lexicon import Lexicon
from wakeheads.phonemes.model import RecogniserTraining
from wakeheads.phonemes.scoring import Scores, score_recogniser
from wakeheads.phonemes.transcripts import Transcripts
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.training.outdated import keep_only
from wakeheads.training.settings import RunOptions

log = logging.getLogger(__name__)

FILES = ("results.md", "results.tex", "results.csv")


class Run(NamedTuple):
    """One recogniser's scores. `n` is a number or "all"."""

    n: str
    seed: int
    dev: Scores
    test: Scores


def run_experiment(
    config: Config,
    splits: Mapping[str, Transcripts],
    lexicon: Lexicon,
    variants: Sequence[int | None],
    seeds: Sequence[int],
    work_dir: Path,
    options: RunOptions,
) -> str:
    """Returns the table as Markdown. Finished and interrupted trainings resume."""
    scoring = PassOptions(num_workers=options.num_workers, skip_unreadable=options.skip_unreadable)
    training = RecogniserTraining(config, splits["train"], splits["dev"], lexicon)
    # Other code or settings start afresh, in folders of their own. Other data is refused when a training resumes.
    settings = replace(options, seed=0, gpu=-1, num_workers=0)
    made_from = fingerprint(package_identity(), config.raw, settings)[:8]
    names = {(seed, n): f"n_{n or 'all'}_seed{seed}_{made_from}" for seed, n in product(seeds, (1, *variants))}
    with open_work_folder(work_dir, "a phonemes experiment", ["models", *FILES]):
        keep_only(work_dir / "models", names.values())
        for name in FILES:  # They may be of other runs, and must not outlive one that stops.
            (work_dir / name).unlink(missing_ok=True)
        runs = []
        for (seed, n), name in names.items():
            folder = work_dir / "models" / name
            log.info("%s", folder)
            training.run(n, folder, replace(options, seed=seed))
            dev, test = (score_recogniser(folder, splits[split], scoring, options.gpu) for split in ("dev", "test"))
            log.info("dev: %s", dev.main)
            runs.append(Run(str(n or "all"), seed, dev, test))
        caption, grid = _table(runs)
        notes = _notes(splits)
        markdown = markdown_table(caption, grid, 1, notes)
        texts = (markdown, latex_table(caption, grid, 1, notes, name="phonemes"), csv_table(_records(runs)))
        for name, text in zip(FILES, texts, strict=True):
            write_file(work_dir / name, text)
    return markdown


def _notes(splits: Mapping[str, Transcripts]) -> list[str]:
    notes = [
        f"{found.left_out} {split} utterance(s) have unknown words and are left out"
        for split, found in splits.items()
        if found.left_out
    ]
    return notes + leaks(splits["test"].data, {split: splits[split].data for split in ("train", "dev")})


def _records(runs: Sequence[Run]) -> list[dict[str, object]]:
    return [
        {
            "n": run.n,
            "split": split,
            "reference": kind,
            "edits": sum(errors.edits),
            "phonemes": sum(errors.lengths),
            "percent": f"{errors.percent:.4f}",
            "seed": run.seed,
        }
        for split in ("dev", "test")
        for run in runs
        for kind, errors in getattr(run, split).with_oracle.items()
    ]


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


def _against_ctc(test: dict[str, Scores]) -> dict[str, list[str]]:
    """For each n but 1, how many speakers it serves better, and the adjusted p-value."""
    gains = {n: speaker_rates(test["1"]) - speaker_rates(scores) for n, scores in test.items() if n != "1"}
    gains = {n: gain for n, gain in gains.items() if len(gain) > 1}
    p_values = holm([stats.wilcoxon(gain).pvalue if gain.any() else 1.0 for gain in gains.values()])
    return {
        n: [f"{(gain > 0).sum()} of {len(gain)}", f"{p:.2g}"]
        for (n, gain), p in zip(gains.items(), p_values, strict=True)
    }


def _table(runs: Sequence[Run]) -> tuple[str, list[list[str]]]:
    """Rates are pooled over the seeds."""
    by_n = {run.n: [other for other in runs if other.n == run.n] for run in runs}
    dev = {n: reduce(add, (run.dev for run in own)) for n, own in by_n.items()}
    test = {n: reduce(add, (run.test for run in own)) for n, own in by_n.items()}
    chosen, tests = min(dev, key=lambda n: dev[n].main.percent), _against_ctc(test)
    kinds = ["Test oracle" if kind == "oracle" else f"Test, {kind}" for kind in test["1"].with_oracle]
    grid = [["n", "Dev", *kinds, "Speakers better", "Wilcoxon p (Holm)"]]
    for n, scores in test.items():
        rates = [f"{errors.percent:.2f}" for errors in (dev[n].main, *scores.with_oracle.values())]
        grid.append([f"{n} (chosen on dev)" if n == chosen else n, *rates, *tests.get(n, ["", ""])])
    if len(by_n["1"]) > 1:
        grid[0].append("Test, seed by seed")
        for row, own in zip(grid[1:], by_n.values(), strict=True):
            row.append(", ".join(f"{run.test.main.percent:.2f}" for run in own))
    return f"Phoneme error rate %; dev and the tests against n = 1 use the {next(iter(test['1'].errors))}", grid
