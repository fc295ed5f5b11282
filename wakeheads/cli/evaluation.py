"""Judging score files: one, several side by side, or the difference between two."""

import sys
from pathlib import Path
from typing import Any

from wakeheads.cli.arguments import POSITIVE, RATE, Arguments, add_command, add_dictionary, add_skip_unreadable, ranged
from wakeheads.constants import WINDOW_SHIFT
from wakeheads.errors import InputError


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "evaluate", evaluate, "frr_at_fa_exact")
    parser.path("--score_file", "ours or wekws's", True)
    add_counting(parser)
    parser.path("--stats_file", "also write what wekws's compute_det.py writes")
    parser.number("--step", ranged(float, 1e-6, 1), 0.01, "the stats file's threshold step")

    parser = add_command(commands, "compare", compare)
    parser.path("score_files", "the baseline's first, then any others", nargs="+")
    add_counting(parser)
    parser.path("--dev_scores", "the same systems' score files for dev, in the same order", nargs="+")
    parser.path("--dev_data", "the dev list")

    parser = add_command(commands, "diff", diff)
    parser.path("a", "a score file or a stats file")
    parser.path("b", "another of the same kind")
    parser.number("--tolerance", ranged(float, 0), 1e-4, "the largest difference that passes")
    add_dictionary(parser)


def add_counting(parser: Any) -> None:
    parser.path("--test_data", "the list with labels and durations", True)
    parser.add_argument("--keyword", required=True, help="by name, however spelled, or by column")
    add_dictionary(parser)
    parser.number("--fa_target", RATE, 1.0, "false alarms allowed per hour")
    parser.number("--window_shift", POSITIVE, WINDOW_SHIFT, "frames to jump after an alarm")
    parser.number("--frame_shift", ranged(float, 1, 200), 10, "milliseconds per score, to check durations by")
    add_skip_unreadable(parser)


def truth_of(arguments: Arguments, list_path: Any) -> Any:
    from wakeheads.data.keywords import find_dictionary
    from wakeheads.data.lists import read_list
    from wakeheads.stages.evaluate import Truth

    data = read_list(list_path)
    keyword = find_dictionary(arguments.dict).or_implied_by(data).lookup(arguments.keyword)
    if arguments.skip_unreadable:
        from wakeheads.data.audio import without_unreadable

        data = without_unreadable(data)
    return Truth.of(data, keyword)


def evaluate(arguments: Arguments) -> None:
    """Print the exact false-reject rate at a false-alarm budget. The last line is the paper's."""
    from wakeheads.formats.atomic import refuse_to_overwrite, write_file
    from wakeheads.metrics.operating_points import alarm_budget, caveats
    from wakeheads.metrics.stats_file import SteppedAlarms
    from wakeheads.stages.evaluate import Tally, read_trials

    refuse_to_overwrite(arguments.stats_file, arguments.score_file, arguments.test_data)
    truth, target = truth_of(arguments, arguments.test_data), arguments.fa_target
    stepped = SteppedAlarms(arguments.step, arguments.window_shift) if arguments.stats_file else None
    tally = Tally(
        truth, alarm_budget(target, truth.hours), arguments.window_shift, arguments.frame_shift / 1000, stepped
    )
    [trials] = read_trials(arguments.score_file, [tally])
    if stepped:
        write_file(arguments.stats_file, stepped.format(trials))
    point = trials.paper(target)
    print(f"positives {point.positives}, fillers {len(truth.data) - point.positives}, hours {point.hours:.4f}")
    for note in caveats(point, target):
        print(f"note: {note}")
    print(f"tight: {trials.tight(target)}\n{point}")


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


def diff(arguments: Arguments) -> None:
    """Compare two score files or two stats files; exit with 1 past the tolerance."""
    from wakeheads.data.keywords import find_dictionary
    from wakeheads.stages import diff as stage

    found = stage.diff(arguments.a, arguments.b, find_dictionary(arguments.dict))
    worst = f"the largest difference is {found.worst:.6f} at {found.where}" if found.where else "no values differ"
    print(*found.notes, *found.mismatches, f"{found.compared} line(s) compared; {worst}", sep="\n")
    if found.mismatches or found.worst > arguments.tolerance:
        sys.exit(1)
