"""The one training loop: epochs, schedule, exact resume and checkpoint averaging."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from msgspec import Meta, Struct, structs
from torch import Tensor, nn

from wakeheads.errors import InputError, check_version
from wakeheads.formats.atomic import write_file
from wakeheads.formats.torch_files import load_torch_file, save_torch_file
from wakeheads.formats.work_folder import fingerprint, open_work_folder
from wakeheads.parallel import in_order, progress, worker_count
from wakeheads.training.examples import Batch, Examples
from wakeheads.training.team import Team, join_team

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FINAL, RESUME, EPOCHS = "final.pt", "resume.pt", "epochs"
WARM_UP_SHARE = 0.1

Positive = Annotated[int, Meta(ge=1, le=2**20)]
Loss = Callable[[nn.Module, Batch], Tensor]  # One loss for each clip.


class Plan(Struct, frozen=True, forbid_unknown_fields=True):
    """`plateau` halves the rate after 3 epochs without a 1% dev gain; `cosine` warms up, then decays.

    The result averages the `num_average` epochs of lowest dev loss; with 0 it is the last epoch.
    """

    max_epoch: Positive = 80
    batch_size: Positive = 256
    optim: Literal["adam", "adamw"] = "adam"
    lr: Annotated[float, Meta(gt=0, le=10)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0, le=10)] = 0.0
    schedule: Literal["plateau", "cosine"] = "plateau"
    grad_clip: Annotated[float, Meta(gt=0)] = 5.0
    num_average: Annotated[int, Meta(ge=0)] = 0
    seed: Annotated[int, Meta(ge=0, le=2**31)] = 1


@dataclass
class Trainer:
    """`identity` stands for all else that the result depends on; a folder resumes only with the same."""

    model: nn.Module
    loss: Loss
    train: Examples
    dev: Examples
    plan: Plan
    folder: Path
    identity: Any
    team: Team
    workers: int = 0

    def __post_init__(self) -> None:
        plan = self.plan
        self.model.to(self.team.device)
        optimizer = torch.optim.AdamW if plan.optim == "adamw" else torch.optim.Adam
        self.optimizer = optimizer(self.model.parameters(), plan.lr, weight_decay=plan.weight_decay, fused=True)
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimizer, factor=0.5, patience=3, threshold=0.01, min_lr=1e-6
        )
        self.dev_losses: list[float] = []
        self.workers = self.workers or max(worker_count() // self.team.size, 1)
        # More epochs continue a plateau run unchanged, unless its last epoch was special.
        open_ended = plan.schedule == "plateau" and len(self.train.front_ends) == 1
        fixed = structs.replace(plan, num_average=0, max_epoch=1 if open_ended else plan.max_epoch)
        data = [examples.recordings.fingerprint() for examples in (self.train, self.dev)]
        self._fingerprint = fingerprint(fixed, data, self.identity, self.team.size)
        self._resume()

    def run(self) -> None:
        """Leaves the result in `model` and in the folder's final.pt."""
        plan, wrapped = self.plan, self.team.wrap(self.model)
        torch.set_num_threads(self.workers)
        seconds = self.train.recordings.sizes.sum() / self.train.settings.sample_rate
        with ThreadPoolExecutor(self.workers) as self._pool:
            for epoch in range(len(self.dev_losses), plan.max_epoch):
                started = time.perf_counter()
                train_loss = self._train_epoch(wrapped, epoch)
                speed = seconds / (time.perf_counter() - started)
                self.dev_losses.append(self._dev_loss())
                if not math.isfinite(self.dev_losses[-1]):
                    raise InputError(f"{self.folder}: the loss diverged in epoch {epoch + 1}; lower the learning rate")
                if plan.schedule == "plateau":
                    self.plateau.step(self.dev_losses[-1])
                if self.team.leads:
                    self._save(epoch)
                    line = "epoch %d of %d: train loss %.4f, dev loss %.4f, %.0f times real time"
                    log.info(line, epoch + 1, plan.max_epoch, train_loss, self.dev_losses[-1], speed)
        if self.team.leads:
            save_torch_file(self.folder / FINAL, final := self._average())
            self.model.load_state_dict(final)

    def _batches(self, examples: Examples, order: np.ndarray, epoch: int) -> Iterator[Batch]:
        """This process's share of each batch. Batches are of even size, so that no process gets none."""
        plan, team = self.plan, self.team
        front_end = examples.front_end(plan.seed, epoch, epoch == plan.max_epoch - 1)
        shares = [batch[team.rank :: team.size] for batch in np.array_split(order, self._batch_count(len(order)))]

        def load(number: int) -> Batch:
            seed = (plan.seed, epoch, number, team.rank)
            return examples.load(
                shares[number], front_end, seed, team.device, self._pool.map if self.workers > 1 else map
            )

        numbers = [number for number, share in enumerate(shares) if len(share)]
        if team.device.type == "cpu":  # Loading ahead would only take cores from the network.
            yield from map(load, numbers)
        else:
            with ThreadPoolExecutor(1) as ahead:
                yield from in_order(lambda number: ahead.submit(load, number), numbers, 3)

    def _batch_count(self, clips: int) -> int:
        return max(min(-(-clips // (self.plan.batch_size * self.team.size)), clips // self.team.size), 1)

    def _train_epoch(self, model: nn.Module, epoch: int) -> float:
        plan, total = self.plan, 0.0
        order = np.random.default_rng([plan.seed, epoch]).permutation(self.train.usable)
        torch.manual_seed(int(np.random.default_rng([plan.seed, epoch, 2, self.team.rank]).integers(2**62)))
        model.train()
        count = self._batch_count(len(order))
        with progress(f"epoch {epoch + 1}", count, "batch", leave=False) if self.team.leads else nullcontext() as bar:
            for number, batch in enumerate(self._batches(self.train, order, epoch)):
                if plan.schedule == "cosine":
                    self.optimizer.param_groups[0]["lr"] = plan.lr * _cosine(
                        (epoch + (number + 0.5) / count) / plan.max_epoch
                    )
                self.optimizer.zero_grad()
                loss = self.loss(model, batch).mean()
                loss.backward()
                if nn.utils.clip_grad_norm_(self.model.parameters(), plan.grad_clip, foreach=True).isfinite():
                    self.optimizer.step()
                total += loss.item()
                if bar is not None:
                    bar.update()
        return total / count

    def _dev_loss(self) -> float:
        self.model.eval()
        with torch.no_grad():
            total = sum(
                self.loss(self.model, batch).sum().item() for batch in self._batches(self.dev, self.dev.usable, 0)
            )
        return self.team.total(total) / len(self.dev.usable)

    def _epoch_path(self, epoch: int) -> Path:
        return self.folder / EPOCHS / f"{epoch + 1}.pt"

    def _save(self, epoch: int) -> None:
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        if self.plan.num_average:
            save_torch_file(self._epoch_path(epoch), weights)
        progress_made = {
            "model": weights,
            "optimizer": self.optimizer.state_dict(),
            "plateau": self.plateau.state_dict(),
        }
        header = {"format_version": FORMAT_VERSION, "fingerprint": self._fingerprint, "dev_losses": self.dev_losses}
        save_torch_file(self.folder / RESUME, header | progress_made)

    def _resume(self) -> None:
        if (path := self.folder / RESUME).exists():
            saved = load_torch_file(path)
            check_version(path, saved["format_version"], FORMAT_VERSION)
            if saved["fingerprint"] != self._fingerprint or len(saved["dev_losses"]) > self.plan.max_epoch:
                raise InputError(f"{self.folder}: holds a training with other data or settings; name a new folder")
            self.model.load_state_dict(saved["model"])
            self.optimizer.load_state_dict(saved["optimizer"])
            self.plateau.load_state_dict(saved["plateau"])
            self.dev_losses = saved["dev_losses"]

    def _average(self) -> dict[str, Tensor]:
        if not self.plan.num_average:
            return {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        best = np.argsort(self.dev_losses, kind="stable")[: self.plan.num_average]
        states = [load_torch_file(self._epoch_path(epoch)) for epoch in best]
        return {
            name: torch.stack([state[name] for state in states]).double().mean(0).to(tensor.dtype)
            for name, tensor in states[0].items()
        }


def train_in_folder(
    model: nn.Module,
    loss: Loss,
    train: Examples,
    dev: Examples,
    plan: Plan,
    folder: Path,
    files: dict[str, str],
    identity: Any,
    gpu: int,
    workers: int,
) -> None:
    """Train or resume, alone or under torchrun. The folder gets `files` and final.pt."""
    names = [*files, FINAL, RESUME, EPOCHS]
    with join_team(gpu) as team, open_work_folder(folder, "a training", names) if team.leads else nullcontext():
        trainer = Trainer(model, loss, train, dev, plan, folder, identity, team, workers)
        for name, text in files.items() if team.leads else ():
            write_file(folder / name, text)
        trainer.run()


def _cosine(done: float) -> float:
    """The share of the full learning rate when a share of the training is done."""
    if done < WARM_UP_SHARE:
        return done / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
