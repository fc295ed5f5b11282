"""resume.pt: where a training stands, and what it must have in common with the run that goes on with it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from wakeheads.errors import InputError, check_version
from wakeheads.formats.code_identity import package_identity
from wakeheads.formats.torch_files import load_torch_file, save_torch_file
from wakeheads.formats.work_folder import file_state, fingerprint
from wakeheads.training.batches import BatchSource
from wakeheads.training.examples import Examples
from wakeheads.training.plan import Plan

FORMAT_VERSION = 2
VERSION_1_PLAN = (
    "max_epoch",
    "batch_size",
    "optim",
    "lr",
    "weight_decay",
    "schedule",
    "grad_clip",
    "num_average",
    "seed",
)


def version_1_plan(plan: Plan) -> dict[str, Any]:
    return {name: getattr(plan, name) for name in VERSION_1_PLAN}


@dataclass
class ResumeFile:
    """`identity` stands for all that the result depends on besides the plan, the data and the processes."""

    path: Path
    plan: Plan
    train: BatchSource
    dev: BatchSource
    identity: Any
    processes: int

    def __post_init__(self) -> None:
        # More epochs continue a plateau run unchanged, unless its last epoch was special.
        open_ended = self.plan.schedule == "plateau" and not self.train.last_epoch_differs
        self._fixed = structs.replace(self.plan, num_average=0, max_epoch=1 if open_ended else self.plan.max_epoch)
        self._made_from = {
            **{name: fingerprint(value) for name, value in structs.asdict(self._fixed).items()},
            "train data": self.train.fingerprint(),
            "dev data": self.dev.fingerprint(),
            "config or start": fingerprint(self.identity),
            "number of processes": str(self.processes),
        }

    def save(self, state: dict[str, Any]) -> None:
        origin = {"format_version": FORMAT_VERSION, "made_from": self._made_from, "code": package_identity()}
        save_torch_file(self.path, origin | state)

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        saved, folder = load_torch_file(self.path), self.path.parent
        if not isinstance(saved, dict) or "format_version" not in saved:
            raise InputError(f"{self.path}: is not the state of a training; name a new folder")
        check_version(self.path, saved["format_version"], FORMAT_VERSION)
        if saved["format_version"] == 1:
            if saved["fingerprint"] != self._version_1_fingerprint():
                cause = "holds a training by wakeheads 0.1.0 with other data or settings, or defaults that have changed"
                raise InputError(f"{folder}: {cause}; finish it with 0.1.0, or name a new folder")
            saved["optimizers"] = [saved["optimizer"]]
        elif changed := [name for name, value in self._made_from.items() if saved["made_from"].get(name) != value]:
            cause = f"holds a training with other data or settings ({', '.join(changed)})"
            raise InputError(f"{folder}: {cause}; name a new folder")
        if (done := len(saved["dev_losses"])) > self.plan.max_epoch:
            raise InputError(f"{folder}: holds a training of {done} epochs; ask for as many, or name a new folder")
        return saved

    def _version_1_fingerprint(self) -> str | None:
        """Version 1 knew the audio by its files' sizes and times, and had a shorter plan."""
        plan = version_1_plan(self._fixed)
        if not (isinstance(self.train, Examples) and isinstance(self.dev, Examples) and Plan(**plan) == self._fixed):
            return None
        lists = []
        for recordings in (self.train.recordings, self.dev.recordings):
            data = recordings.data
            states = [(u.key, u.txt, u.start, u.end, file_state(data.audio_path(u))) for u in data.utterances]
            lists.append(fingerprint(states, recordings.sizes.tolist()))
        return fingerprint(plan, lists, self.identity, self.processes)


def refuse_finished_by_other_code(resume: Path, final: Path, epochs: int) -> None:
    """After an edit of the loss, say, a rerun must not pass the old model off as its result.

    A training with epochs still to run goes on, so that an upgrade does not cost days of work.
    """
    saved = load_torch_file(resume) if resume.exists() and final.exists() else None
    if not isinstance(saved, dict) or "code" not in saved:
        return
    if len(saved["dev_losses"]) == epochs and saved["code"] != package_identity():
        cause = "was trained before wakeheads or one of its libraries was changed"
        raise InputError(f"{final}: {cause}; use it as it is, or name a new folder to train again")
