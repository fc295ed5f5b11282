"""A recipe's grid of classifiers, methods and seeds. A finished run is not repeated, and a killed one resumes."""

import logging
from itertools import product
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, field, structs

from wakeheads.backbones.engines.device import choose_device
from wakeheads.commands.classifiers import build_classifier
from wakeheads.commands.dataset import SpeechCommands
from wakeheads.commands.results import FILES, write_results
from wakeheads.commands.runs import Method, Outcome, Settings, evaluate_classifier, train_classifier
from wakeheads.formats.atomic import write_file
from wakeheads.formats.documents import read_json
from wakeheads.formats.work_folder import Step, open_work_folder
from wakeheads.training.outdated import keep_only

log = logging.getLogger(__name__)


class Grid(Settings):
    """Without `words`, every word of the folder is a class."""

    words: list[str] = []
    classifiers: Annotated[list[str], Meta(min_length=1)] = field(default_factory=lambda: ["tc-resnet8"])
    trainings: Annotated[list[Method], Meta(min_length=1)] = field(
        default_factory=lambda: ["baseline", "warped", "concatenated", "control"]
    )
    seeds: Annotated[list[Annotated[int, Meta(ge=0, le=2**31)]], Meta(min_length=1)] = field(
        default_factory=lambda: [1]
    )

    def settings(self, seed: int) -> Settings:
        return Settings(structs.replace(self.plan, seed=seed), self.label_smoothing, self.warp, self.augmentation)


def run_experiment(recipe: Grid, data: SpeechCommands, work_dir: Path, gpu: int = -1) -> str:
    """Returns the tables as Markdown."""
    device = choose_device(gpu)
    for classifier in recipe.classifiers:
        build_classifier(classifier, len(data.words))
    with open_work_folder(work_dir, "a commands experiment", ["runs", "outcomes", *FILES]) as work:
        steps = {}
        for seed, classifier, method in product(recipe.seeds, recipe.classifiers, recipe.trainings):
            output = f"outcomes/{classifier}_{method}_seed{seed}.json"
            step = steps[seed, classifier, method] = work.step([output], recipe.settings(seed), data.fingerprint)
            if step.done and step.result and not data.skip_unreadable:  # It went without some clips.
                step.forget()
        keep_only(work_dir / "runs", [_run_name(step) for step in steps.values()])
        for name in FILES:  # They may be of other runs, and must not outlive one that stops.
            (work_dir / name).unlink(missing_ok=True)

        outcomes: dict[tuple[str, Method], dict[int, Outcome]] = {}
        with work.doing_only(list(steps.values())):
            for (seed, classifier, method), step in steps.items():
                if not step.done:
                    log.info("%s", step.path.stem)
                    folder = work_dir / "runs" / _run_name(step)
                    train_classifier(data, classifier, method, recipe.settings(seed), folder, gpu)
                    write_file(step.path, msgspec.json.encode(evaluate_classifier(data, folder, device)))
                    step.finish([key for split in data.lists for key in data.labelled(split)[0].skipped])
                outcomes.setdefault((classifier, method), {})[seed] = read_json(step.path, Outcome)
        return write_results(outcomes, data.words, work_dir)


def _run_name(step: Step) -> str:
    """Other code, settings or audio start afresh, in a folder of their own."""
    return f"{step.path.stem}_{step.inputs[:8]}"
