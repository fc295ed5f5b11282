"""A whole sweep: check the inputs, take the work folder, and run the steps."""

from dataclasses import replace
from pathlib import Path

from wakeheads.backbones.loader import Backbone, load_backbone
from wakeheads.data.audio import UnreadableAudio, find_unreadable
from wakeheads.data.keywords import NEED_DICTIONARY, Dictionary, canonical, read_dictionary
from wakeheads.errors import InputError
from wakeheads.formats.work_folder import file_digest, open_work_folder
from wakeheads.stages.backbone_pass import PassOptions
from wakeheads.sweep.data import LISTS, prepare_lists, read_splits
from wakeheads.sweep.recipe import Recipe
from wakeheads.sweep.results import REPORT_FILES, cleaning_levels, table_files, write_results
from wakeheads.sweep.steps import FOLDERS, Sweep


def run_sweep(
    recipe: Recipe,
    work_dir: Path,
    lists: Path | None = None,
    corpus: Path | None = None,
    options: PassOptions | None = None,
    wekws: Path | None = None,
    gpu: int = -1,
    pin_memory: bool = False,
) -> str:
    """Returns the tables as Markdown. Give `lists` or `corpus`."""
    if recipe.checkpoint is None or not recipe.checkpoint.is_file():
        missing = f"{recipe.checkpoint}: no such checkpoint" if recipe.checkpoint else "the recipe has no checkpoint"
        raise InputError(f"{missing}; pass --checkpoint, or see checkpoints/README.md")
    options = options or PassOptions()
    backbone = load_backbone(recipe.checkpoint, recipe.config, recipe.dictionary, wekws, gpu, pin_memory)
    model_code = [file_digest(path) for path in sorted(wekws.glob("wekws/model/**/*.py"))] if wekws else []
    names = [*FOLDERS, *table_files(recipe), *REPORT_FILES, *[LISTS] * bool(corpus)]
    with open_work_folder(work_dir, f"the sweep {recipe.name}", names) as work:
        notes = [recipe.note] * bool(recipe.note)
        if corpus:
            lists, left_out = prepare_lists(work, corpus, options.skip_unreadable)
            notes += [f"{left_out} unreadable clip(s) of the corpus are left out"] * bool(left_out)
        assert lists
        splits = read_splits(lists)
        levels = cleaning_levels(recipe, splits["test"].data)
        backbone = replace(backbone, dictionary=_dictionary(recipe, backbone))
        sweep = Sweep(recipe, backbone, splits, work, options, model_code, notes)
        try:
            sweep.run()
        except UnreadableAudio:  # Name those of all three lists at once.
            found = (find_unreadable(split.data, options.num_workers) for split in splits.values())
            if problems := [problem for split_problems in found for problem in split_problems.values()]:
                raise UnreadableAudio(problems) from None
            raise
        return write_results(sweep, levels)


def _dictionary(recipe: Recipe, backbone: Backbone) -> Dictionary:
    """A recipe that lists its keywords needs no file, and is not held to a stray ./dict."""
    if recipe.keywords and not recipe.dictionary:
        beside = backbone.path.parent / "dict"
        columns = {str(canonical(name)): column for name, column in recipe.keywords.items()}
        return read_dictionary(beside) if beside.is_dir() else Dictionary(columns)
    if not backbone.dictionary.columns:
        raise InputError(f"{backbone.path}: its keywords are not known; list them in the recipe, or {NEED_DICTIONARY}")
    return backbone.dictionary
