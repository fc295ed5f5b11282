"""Beyond the paper: the fitted head, and comparing score files."""

from pathlib import Path
from typing import Any

from wakeheads.cli.arguments import (
    COUNT,
    RATE,
    Arguments,
    add_checkpoint,
    add_command,
    add_pass,
    backbone_of,
    pass_options,
)
from wakeheads.cli.pipeline import add_counting, truth_of
from wakeheads.errors import InputError


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "fit", fit)
    add_checkpoint(parser)
    parser.path("--train_list", "what the head learns from", True)
    parser.path("--dev_list", "sets the threshold, and nothing else", True)
    parser.add_argument("--keyword", required=True, help="by name, however spelled, or by column")
    parser.number("--keyword_index", COUNT, None, "its column, if there is no dictionary")
    parser.path("--out_model", "the head file to write", True)
    parser.number("--fa_target", RATE, 1.0, "false alarms allowed per hour")
    parser.number("--seed", COUNT, 1, "seeds the augmentation")
    add_pass(parser)

    parser = add_command(commands, "compare", compare)
    parser.path("score_files", "the baseline's first, then any others", nargs="+")
    add_counting(parser)
    parser.path("--dev_scores", "the same systems' score files for dev, in the same order", nargs="+")
    parser.path("--dev_data", "the dev list")


def fit(arguments: Arguments) -> None:
    """Make the best head we can for a frozen backbone, with its gate and threshold."""
    from wakeheads.data.lists import read_list
    from wakeheads.formats.atomic import refuse_to_overwrite
    from wakeheads.heads.files import save_head
    from wakeheads.metrics.operating_points import caveats
    from wakeheads.stages.fit import fit_heads

    refuse_to_overwrite(arguments.out_model, arguments.checkpoint, arguments.train_list, arguments.dev_list)
    options = pass_options(arguments)
    train = read_list(arguments.train_list)
    dev = read_list(arguments.dev_list)
    backbone = backbone_of(arguments, train)
    keyword = backbone.dictionary.output(arguments.keyword, arguments.keyword_index, backbone.engine.outputs)
    [(head, point)], _ = fit_heads(backbone, train, dev, [keyword], arguments.fa_target, arguments.seed, options)
    save_head(arguments.out_model, head)
    for note in caveats(point, arguments.fa_target):
        print(f"note: on dev, {note}")
    print(f"{arguments.out_model}: {keyword} on dev: {point}")


def _dev_thresholds(arguments: Arguments) -> tuple[list[int | None], list[str]]:
    """A threshold for each score file, and notes on the dev list."""
    from wakeheads.data.lists import leaks, read_list
    from wakeheads.metrics.operating_points import alarm_budget, caveats
    from wakeheads.stages.evaluate import Tally, read_trials

    files: list[Path] = arguments.dev_scores or []
    if not files and not arguments.dev_data:
        return [None] * len(arguments.score_files), []
    if len(files) != len(arguments.score_files) or not arguments.dev_data:
        raise InputError("give --dev_data, and one file in --dev_scores for each score file")
    dev, target = truth_of(arguments, arguments.dev_data), arguments.fa_target
    counting = (alarm_budget(target, dev.hours), arguments.window_shift, arguments.frame_shift / 1000)
    points = [read_trials(path, [Tally(dev, *counting)])[0].paper(target) for path in files]
    notes = [f"on dev, {note}" for point in points for note in caveats(point, target)]
    return [point.threshold for point in points], notes + leaks(read_list(arguments.test_data), {"dev": dev.data})


def compare(arguments: Arguments) -> None:
    """Say whether score files really differ: 95% intervals, and paired tests against the first."""
    from wakeheads.formats.markup import markdown_table
    from wakeheads.metrics.operating_points import caveats
    from wakeheads.stages.compare import HEADINGS, Judge, statistics_cells

    target, (thresholds, notes) = arguments.fa_target, _dev_thresholds(arguments)
    truth = truth_of(arguments, arguments.test_data)
    judge = Judge([truth], target, arguments.window_shift, arguments.frame_shift / 1000)
    found = [
        judge.assess(path, threshold)[0][0] for path, threshold in zip(arguments.score_files, thresholds, strict=True)
    ]
    grid = [["Score file", "Misses", *HEADINGS]]
    for path, own in zip(arguments.score_files, found, strict=True):
        cells = statistics_cells([[own]], None if own is found[0] else found[0].misses)
        grid.append([path.as_posix(), f"{own.paper.misses}/{own.paper.positives}", *cells])
        notes += caveats(own.paper, target)
    shown = [row if arguments.dev_data else row[:-2] for row in grid]
    print(
        markdown_table(f"{str(truth.keyword).strip('<>')} at {target:g} FA/h", shown, 1, list(dict.fromkeys(notes))),
        end="",
    )
