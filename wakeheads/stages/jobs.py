"""The scoring stage's jobs file."""

import glob
from pathlib import Path

from msgspec import Struct

from wakeheads.data.keywords import Dictionary
from wakeheads.errors import InputError
from wakeheads.formats.documents import local_path, read_json
from wakeheads.stages.score import ScoreFile


class ScoringJob(Struct, forbid_unknown_fields=True):
    """As in the paper's release, an empty `gated_dir` or `baseline_out` is none."""

    keyword: str | int
    name: str = ""
    keyword_index: int | None = None
    heads: list[Path] = []
    gated_dir: str | None = None
    baseline_out: str | None = None


def read_jobs(path: Path, dictionary: Dictionary, outputs: int) -> list[ScoreFile]:
    files = []
    for number, job in enumerate(read_json(path, list[ScoringJob]), 1):
        where = f"{path}: job {job.name or number}"
        try:
            keyword = dictionary.output(job.keyword, job.keyword_index, outputs)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if not (job.gated_dir if job.heads else job.baseline_out):
            raise InputError(f"{where}: has nothing to write; give heads and gated_dir, or baseline_out")
        if job.baseline_out:
            files.append(ScoreFile(local_path(job.baseline_out), keyword))
        heads = dict.fromkeys(head for pattern in job.heads for head in expand(pattern, where))
        folder = local_path(job.gated_dir or ".")
        files += [ScoreFile(folder / f"{head.stem}.score", keyword, head) for head in heads]
    if not files:
        raise InputError(f"{path}: has no jobs; give a JSON list of at least one")
    return files


def expand(pattern: Path, where: str) -> list[Path]:
    matches = [pattern] if pattern.is_file() else sorted(map(Path, glob.glob(str(pattern))))
    if not matches:
        raise InputError(f"{where}: no head matches {pattern}; paths count from the working directory")
    return matches
