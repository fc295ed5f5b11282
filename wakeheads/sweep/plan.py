"""Every step of a sweep: what it writes, and all that this depends on. Nothing is computed here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wakeheads.backbones.backbone import Backbone
from wakeheads.formats.work_folder import STAMPS, Step, WorkFolder, fingerprint
from wakeheads.heads.pools import pool_statistics
from wakeheads.sweep.data import Split
from wakeheads.sweep.recipe import Recipe
from wakeheads.sweep.results import output_files
from wakeheads.sweep.systems import BASELINE, VERIFIED, PoolKind, System, pool_stem

if TYPE_CHECKING:
    from wakeheads.heads.verifier.whisper import Whisper

FOLDERS = ("pools", "heads", "scores")


class Plan:
    """`setup` stands for whatever else can change a result, such as the user's code and the device.

    A head is kept twice: in `trained` as training left it, and in `heads` with its threshold, so that another
    budget retrains nothing. `on_dev` holds each system's false alarms on dev against the threshold.
    """

    def __init__(
        self,
        work: WorkFolder,
        recipe: Recipe,
        backbone: Backbone,
        systems: Sequence[System],
        splits: dict[str, Split],
        levels: dict[str, set[str]],
        whisper: "Whisper | None",
        setup: Any,
    ) -> None:
        self.work, self.recipe, self.backbone, self.whisper = work, recipe, backbone, whisper
        self.systems, self.splits, self.levels = systems, splits, levels
        self._common = fingerprint(backbone.fingerprint, backbone.dictionary.columns, setup)
        self._dev = (splits["dev"].labelled_audio, recipe.window_shift)

        kinds = dict.fromkeys(system.pool for system in systems if system.pool)
        # Thresholds need a dev pool of each keyword even if no head is trained on one.
        dev_kinds = kinds or [PoolKind(system.keyword, recipe.contexts[0], recipe.gates[0]) for system in systems]
        self.pools = {
            "train": {kind: self._pool(kind, "train") for kind in kinds},
            "dev": {kind: self._pool(kind, "dev") for kind in dev_kinds},
        }
        self.trained = {system: self._trained(system) for system in systems if system.choice != BASELINE}
        self.heads = {system: self._head(system) for system in self.trained}
        self.scores = {system: self._scores(system) for system in systems}
        self.on_dev = self._step([f"{STAMPS}/dev/systems.json"], [self._scorer(s) for s in systems], self._dev)
        self.results = self._results()

        for system, trained in self.trained.items():
            if not trained.done:  # A user's classifier may come out differently each time.
                for step in (self.heads[system], self.scores[system], self.on_dev, self.results):
                    step.forget()

    @property
    def steps(self) -> list[Step]:
        groups: list[dict[Any, Step]] = [*self.pools.values(), self.trained, self.heads, self.scores]
        return [*(step for group in groups for step in group.values()), self.on_dev, self.results]

    def _step(self, outputs: Sequence[str], *inputs: Any) -> Step:
        return self.work.step(outputs, self._common, *inputs)

    def _pool(self, kind: PoolKind, split: str) -> Step:
        recipe = self.recipe
        rule = (recipe.peaks_cap, recipe.min_duration if split == "train" else 0)
        inputs = (self.splits[split].labelled_audio, kind, rule, list(pool_statistics(recipe.variants)))
        return self._step([f"pools/{pool_stem(recipe, kind, split)}.pool"], *inputs)

    def _trained(self, system: System) -> Step:
        outputs = [f"{STAMPS}/trained/{system.stem}.pt"]
        if system.pool is None:
            whisper = (self.whisper.digest, self.whisper.heads) if self.whisper and system.choice == VERIFIED else None
            return self._step(outputs, system.keyword, system.choice, self.splits["train"].labelled_audio, whisper)
        pools = [steps[system.pool].inputs for steps in self.pools.values()]
        training = self.recipe.training
        selecting_budget = self.recipe.budgets[0] if training.select == "best" else None
        return self._step(outputs, pools, system.choice, training, selecting_budget)

    def _scorer(self, system: System) -> Any:
        """What a system's scores depend on, besides the audio."""
        trained = self.trained.get(system)
        return system.stem, system.keyword, trained and trained.inputs

    def _head(self, system: System) -> Step:
        return self._step([f"heads/{system.stem}.pt"], self._scorer(system), self._dev, self.recipe.budgets[0])

    def _scores(self, system: System) -> Step:
        outputs = [f"scores/{system.stem}.score"]
        if system.choice != BASELINE:
            outputs.append(f"{STAMPS}/candidates/{system.stem}.npz")
        spelling = self.backbone.dictionary.spelling(system.keyword)
        return self._step(outputs, self._scorer(system), spelling, self.splits["test"].audio)

    def _results(self) -> Step:
        scores = [step.inputs for step in self.scores.values()]
        lists = (self.splits["train"].audio, self.splits["test"].whole)  # The notes tell of clips that are in both.
        levels = {level: sorted(keys) for level, keys in self.levels.items()}
        return self._step(output_files(self.recipe), scores, self.on_dev.inputs, lists, levels, self.recipe)
