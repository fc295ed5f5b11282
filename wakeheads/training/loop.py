"""The one training loop: epochs, schedule, exact resume and checkpoint averaging."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wakeheads.errors import InputError
from wakeheads.formats.atomic import write_file
from wakeheads.formats.torch_files import load_torch_file, save_torch_file
from wakeheads.formats.work_folder import open_work_folder
from wakeheads.parallel import in_order, progress, worker_count
from wakeheads.training.batches import BatchSource, Epoch
from wakeheads.training.plan import Plan, cosine
from wakeheads.training.processes import Processes, join_processes
from wakeheads.training.resume import ResumeFile

log = logging.getLogger(__name__)

FINAL, RESUME, EPOCHS = "final.pt", "resume.pt", "epochs"
BATCHES_AHEAD = 3

Loss = Callable[[nn.Module, Any], Tensor]  # One loss for each example of a batch.


class Result(NamedTuple):
    """The trained model's file, when it is not a state dict named final.pt."""

    name: str
    write: Callable[[Path], None]


@dataclass
class Trainer:
    """`identity` stands for all else that the result depends on; a folder resumes only with the same."""

    model: nn.Module
    loss: Loss
    train: BatchSource
    dev: BatchSource
    plan: Plan
    folder: Path
    identity: Any
    processes: Processes
    workers: int = 0
    result: Result | None = None

    def __post_init__(self) -> None:
        self.final = self.folder / (self.result.name if self.result else FINAL)
        self.model.to(self.processes.device)
        self.optimizers = self.plan.optimizers(self.model)
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimizers[0], factor=0.5, patience=3, threshold=0.01, min_lr=1e-6
        )
        self.dev_losses: list[float] = []
        self.workers = self.workers or max(worker_count() // self.processes.size, 1)
        self.resume_file = ResumeFile(
            self.folder / RESUME, self.plan, self.train, self.dev, self.identity, self.processes.size
        )
        self._resume()

    def run(self) -> None:
        """Leaves the result in `model` and in the file `final`."""
        plan, wrapped = self.plan, self.processes.wrap(self.model)
        torch.set_num_threads(self.workers)
        with ThreadPoolExecutor(self.workers) as self._loaders:
            for epoch in range(len(self.dev_losses), plan.max_epoch):
                started = time.perf_counter()
                train_loss = self._train_epoch(wrapped, epoch)
                speed = self.train.seconds / (time.perf_counter() - started)
                self.dev_losses.append(self._dev_loss())
                if not math.isfinite(self.dev_losses[-1]):
                    raise InputError(f"{self.folder}: the loss diverged in epoch {epoch + 1}; lower the learning rate")
                if plan.schedule == "plateau":
                    self.plateau.step(self.dev_losses[-1])
                    self._set_learning_rate(self.optimizers[0].param_groups[0]["lr"])
                if self.processes.is_main:
                    self._save(epoch)
                    line = "epoch %d of %d: train loss %.4f, dev loss %.4f, %.0f times real time"
                    log.info(line, epoch + 1, plan.max_epoch, train_loss, self.dev_losses[-1], speed)
        if self.processes.is_main:
            self.model.load_state_dict(self._average())
            if self.result:
                self.result.write(self.final)
            else:
                save_torch_file(self.final, self._weights())

    def _epoch(self, number: int, is_training: bool) -> Epoch:
        return Epoch(
            number=number,
            is_last=number == self.plan.max_epoch - 1,
            is_training=is_training,
            seed=self.plan.seed,
            batch_size=self.plan.batch_size,
            processes=self.processes,
            map=self._loaders.map if self.workers > 1 else map,
        )

    def _load(self, batches: Sequence[Callable[[], Any]]) -> Iterator[Any]:
        if self.processes.device.type == "cpu":  # Loading ahead would only take cores from the network.
            yield from (make() for make in batches)
        else:
            with ThreadPoolExecutor(1) as ahead:
                yield from in_order(ahead.submit, batches, BATCHES_AHEAD)

    def _losses(self, model: nn.Module, batch: Any) -> Tensor:
        with torch.autocast(self.processes.device.type, torch.bfloat16, enabled=self.plan.bfloat16):
            return self.loss(model, batch).float()

    def _set_learning_rate(self, rate: float) -> None:
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate

    def _train_epoch(self, model: nn.Module, epoch: int) -> float:
        plan, total = self.plan, 0.0
        torch.manual_seed(int(np.random.default_rng([plan.seed, epoch, 2, self.processes.rank]).integers(2**62)))
        model.train()
        batches = self.train.batches(self._epoch(epoch, is_training=True))
        shown = progress(f"epoch {epoch + 1}", len(batches), "batch", leave=False) if self.processes.is_main else None
        with nullcontext() if shown is None else shown:
            for number, batch in enumerate(self._load(batches)):
                if plan.schedule == "cosine":
                    done = (epoch + (number + 0.5) / len(batches)) / plan.max_epoch
                    self._set_learning_rate(plan.lr * cosine(done))
                total += self._step(model, batch)
                if shown is not None:
                    shown.update()
        return total / len(batches)

    def _step(self, model: nn.Module, batch: Any) -> float:
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        loss = self._losses(model, batch).mean()
        loss.backward()
        if nn.utils.clip_grad_norm_(self.model.parameters(), self.plan.grad_clip, foreach=True).isfinite():
            for optimizer in self.optimizers:
                optimizer.step()
        return loss.item()

    def _dev_loss(self) -> float:
        self.model.eval()
        total, count = 0.0, 0
        with torch.no_grad():
            for batch in self._load(self.dev.batches(self._epoch(0, is_training=False))):
                losses = self._losses(self.model, batch)
                total += losses.sum().item()
                count += losses.numel()
        return self.processes.total(total) / self.processes.total(count)

    def _weights(self) -> dict[str, Tensor]:
        return {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}

    def _epoch_path(self, epoch: int) -> Path:
        return self.folder / EPOCHS / f"{epoch + 1}.pt"

    def _save(self, epoch: int) -> None:
        weights = self._weights()
        if self.plan.num_average:
            save_torch_file(self._epoch_path(epoch), weights)
        self.resume_file.save(
            {
                "dev_losses": self.dev_losses,
                "model": weights,
                "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
                "plateau": self.plateau.state_dict(),
            }
        )

    def _resume(self) -> None:
        if saved := self.resume_file.load():
            self.model.load_state_dict(saved["model"])
            for optimizer, state in zip(self.optimizers, saved["optimizers"], strict=True):
                optimizer.load_state_dict(state)
            self.plateau.load_state_dict(saved["plateau"])
            self.dev_losses = saved["dev_losses"]
        elif self.final.exists():
            cause = f"is a trained model, and without {RESUME} training would start anew and replace it"
            raise InputError(f"{self.final}: {cause}; name a new folder")

    def _average(self) -> dict[str, Tensor]:
        if not self.plan.num_average:
            return self._weights()
        best = np.argsort(self.dev_losses, kind="stable")[: self.plan.num_average]
        states = [load_torch_file(self._epoch_path(epoch)) for epoch in best]
        return {
            name: torch.stack([state[name] for state in states]).double().mean(0).to(tensor.dtype)
            for name, tensor in states[0].items()
        }


def train_in_folder(
    model: nn.Module,
    loss: Loss,
    train: BatchSource,
    dev: BatchSource,
    plan: Plan,
    folder: Path,
    files: dict[str, str],
    identity: Any,
    gpu: int,
    workers: int,
    result: Result | None = None,
) -> Path:
    """Train or resume, alone or under torchrun. The folder gets `files` and the model, whose path is returned."""
    with join_processes(gpu) as processes, ExitStack() as stack:
        if processes.is_main:
            names = [*files, result.name if result else FINAL, RESUME, EPOCHS]
            stack.enter_context(open_work_folder(folder, "a training", names))
        trainer = Trainer(model, loss, train, dev, plan, folder, identity, processes, workers, result)
        if processes.is_main:
            for name, text in files.items():
                write_file(folder / name, text)
        trainer.run()
    return trainer.final
