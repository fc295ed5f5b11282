"""A whole sweep: check the inputs, take the work folder, and do the steps that are due."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.loader import load_backbone
from wakeheads.constants import DEFAULT_WHISPER
from wakeheads.data.audio import UnreadableAudio
from wakeheads.data.keywords import NEED_DICTIONARY, Dictionary, Keyword, canonical, positives
from wakeheads.errors import InputError
from wakeheads.formats.code_identity import user_code_identity
from wakeheads.formats.work_folder import WorkFolder, open_work_folder
from wakeheads.heads import extended
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.sweep.data import LISTS, Lists, Split, read_splits, refuse_unreadable
from wakeheads.sweep.plan import FOLDERS, Plan
from wakeheads.sweep.recipe import Recipe
from wakeheads.sweep.results import cleaning_levels, output_files
from wakeheads.sweep.steps import Sweep
from wakeheads.sweep.systems import systems_of

if TYPE_CHECKING:
    from wakeheads.heads.verifier.whisper import Whisper

log = logging.getLogger(__name__)


def run_sweep(
    recipe: Recipe,
    work_dir: Path,
    lists: Path | Callable[[WorkFolder], Lists],
    options: PassOptions | None = None,
    *,
    wekws: Path | None = None,
    gpu: int = -1,
    pin_memory: bool = False,
) -> str:
    """Returns the tables as Markdown. `lists` is their folder, or a function that writes them into the work folder."""
    if recipe.checkpoint is None or not recipe.checkpoint.is_file():
        missing = f"{recipe.checkpoint}: no such checkpoint" if recipe.checkpoint else "the recipe has no checkpoint"
        raise InputError(f"{missing}; pass --checkpoint, or see checkpoints/README.md")
    options = options or PassOptions()

    with extended(recipe.python_files):
        backbone = load_backbone(recipe.checkpoint, recipe.config, recipe.dictionary, wekws, gpu, pin_memory)
        backbone = replace(backbone, dictionary=_dictionary(recipe, backbone))
        named = recipe.keywords or backbone.dictionary.columns
        keywords = [backbone.dictionary.output(name, column, backbone.outputs) for name, column in named.items()]
        systems = systems_of(recipe, keywords)
        whisper = _whisper(recipe)
        user_code = _user_code(recipe, backbone)
        gpu_batch = options.batch_size if gpu >= 0 else None  # On the CPU, no option of a pass changes a bit.

        names = [*FOLDERS, *output_files(recipe), *([LISTS] if callable(lists) else [])]
        with open_work_folder(work_dir, f"the sweep {recipe.name}", names) as work:
            source = lists(work) if callable(lists) else Lists(lists)
            splits = read_splits(source.folder, work)
            _check_lists(splits, keywords, recipe)
            levels = cleaning_levels(recipe, splits["test"].data)
            setup = (user_code, gpu_batch, source.notes)
            plan = Plan(work, recipe, backbone, systems, splits, levels, whisper, setup)
            _carry_out(plan, source, options)
            return plan.results.path.read_text("utf-8")


def _dictionary(recipe: Recipe, backbone: Backbone) -> Dictionary:
    """A recipe that lists its keywords needs no file, and is held only to one that is named or the backbone's own."""
    found = backbone.dictionary
    is_own = found.path and (found.path == backbone.path or found.path.parent == backbone.path.parent / "dict")
    if recipe.keywords and not recipe.dictionary and not is_own:
        log.info("the keywords and their columns are the recipe's")
        return Dictionary({str(canonical(name)): column for name, column in recipe.keywords.items()})
    if not found.columns:
        raise InputError(f"{backbone.path}: its keywords are not known; list them in the recipe, or {NEED_DICTIONARY}")
    return found


def _whisper(recipe: Recipe) -> "Whisper | None":
    if not recipe.verifier:
        if recipe.whisper:
            raise InputError("`whisper` names the verifier's model; add --verifier, or leave it out")
        return None
    from wakeheads.heads.verifier.whisper import Whisper  # ONNX is slow to import.

    return Whisper(recipe.whisper or DEFAULT_WHISPER)


def _user_code(recipe: Recipe, backbone: Backbone) -> str:
    """Once the files have run, since they may add to the import path."""
    backbone_files = [backbone.path] if backbone.path.suffix == ".py" else []
    return user_code_identity([*recipe.python_files, *backbone_files])


def _check_lists(splits: dict[str, Split], keywords: list[Keyword], recipe: Recipe) -> None:
    """Refuse now what would otherwise be refused after the backbone passes."""
    for split in splits.values():
        for keyword in keywords:
            positives(split.data, keyword)
    for field in recipe.fields:
        splits["test"].data.groups(field)


def _carry_out(plan: Plan, source: Lists, options: PassOptions) -> None:
    splits = plan.splits.values()
    if not options.skip_unreadable:
        # Before anything is removed, so that a disk that is not mounted costs no work.
        with_gaps = [step for step in plan.steps if step.done and step.result]
        if with_gaps or any(split.lacks_files() for split in splits):
            refuse_unreadable(splits, options.num_workers, plan.backbone.engine.channel)
        for step in plan.steps if with_gaps else ():
            step.forget()
    own_lists = plan.work.path / LISTS
    in_use = list(own_lists.rglob("*")) if source.folder.resolve() == own_lists.resolve() else []
    with plan.work.doing_only([*source.steps, *plan.steps], keep=in_use):
        try:
            Sweep(plan, options).run(source.notes)
        except UnreadableAudio:
            refuse_unreadable(splits, options.num_workers, plan.backbone.engine.channel)
            raise
