"""Every figure of a sweep, arranged for its tables and plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wakeheads.data.keywords import Keyword
from wakeheads.metrics import Tail, Trials
from wakeheads.stages.compare import Assessment

FULL = "full"  # The test list before any cleaning.
BASELINE = "baseline"
ALL_KEYWORDS = "All keywords"
SETTINGS = ("context", "pre_thresh")  # What a recipe may vary besides the variant and the loss.


class Row(NamedTuple):
    """What the seeds and keywords of one row of the tables have in common."""

    variant: str
    loss: str
    context: int | None
    pre_thresh: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Scored:
    """One system's scores for one keyword on the test list, and the tail of its alarms on dev.

    `context` and `pre_thresh` are the recipe's, where they apply; `gate` is the one that it was scored with.
    `candidates` holds the score file as `CandidateScores`. Without it, the text is read.
    """

    name: str
    keyword: Keyword
    variant: str
    loss: str = ""
    seed: int | None = None
    context: int | None = None
    pre_thresh: float | None = None
    gate: float | None = None
    score_file: Path
    candidates: Path | None = None
    tail: Tail

    @property
    def word(self) -> str:
        return str(self.keyword).strip("<>")

    @property
    def row(self) -> Row:
        return Row(self.variant, self.loss, self.context, self.pre_thresh)


@dataclass(frozen=True)
class Finding:
    """A system's trials on the full test list, and its assessment for each cleaning level and budget."""

    system: Scored
    trials: Trials
    assessments: dict[tuple[str, float], Assessment]


@dataclass(frozen=True)
class Findings:
    """Each keyword's baseline comes before its heads."""

    each: Sequence[Finding]
    levels: Sequence[str]
    budgets: Sequence[float]

    @cached_property
    def _by_row(self) -> dict[Row, dict[str, list[Finding]]]:
        by_row: dict[Row, dict[str, list[Finding]]] = {}
        for finding in self.each:
            by_row.setdefault(finding.system.row, {}).setdefault(finding.system.word, []).append(finding)
        return by_row

    @property
    def rows(self) -> list[Row]:
        return list(self._by_row)

    @property
    def baseline(self) -> Row:
        return self.rows[0]

    @property
    def words(self) -> list[str]:
        return list(self._by_row[self.baseline])

    @property
    def panels(self) -> dict[str, list[str]]:
        """A title for each keyword and, if there are several, for all together; with the keywords under it."""
        panels = {word: [word] for word in self.words}
        return panels | {ALL_KEYWORDS: self.words} if len(panels) > 1 else panels

    @cached_property
    def varied(self) -> list[str]:
        """The settings that differ between heads."""
        return [name for name in SETTINGS if len({getattr(row, name) for row in self.rows} - {None}) > 1]

    def seeds(self, row: Row, word: str) -> list[Finding]:
        return self._by_row[row][word]

    def assessments(self, row: Row, words: Sequence[str], budget: float, level: str = FULL) -> list[list[Assessment]]:
        """For each of the keywords, each seed's."""
        return [[seed.assessments[level, budget] for seed in self.seeds(row, word)] for word in words]

    def name(self, row: Row) -> str:
        settings = [f"{name} {getattr(row, name):g}" for name in self.varied if getattr(row, name) is not None]
        return ", ".join([f"{row.variant} {row.loss}".strip(), *settings])
