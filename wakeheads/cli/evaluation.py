"""Judging score files: one, several side by side, or the difference between two."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeheads.cli.arguments import (
    POSITIVE,
    RATE,
    Arguments,
    Parser,
    add_command,
    add_dictionary,
    add_skip_unreadable,
    ranged,
)
from wakeheads.constants import WINDOW_SHIFT
from wakeheads.errors import InputError

if TYPE_CHECKING:
    from wakeheads.stages.evaluate import ScoredFile, Truth

MILLISECONDS = ranged(float, 1, 2000)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "evaluate", evaluate, "frr_at_fa_exact")
    parser.path("--score_file", "ours or wekws's", True)
    _add_counting(parser)
    parser.number("--frame_shift", MILLISECONDS, 10, "milliseconds from one score to the next")
    parser.number("--threshold", ranged(float, 1e-6, 1), None, "also count at this score, which --by then uses")
    parser.output("--stats_file", "also write what wekws's compute_det.py writes")
    parser.number("--step", ranged(float, 1e-6, 1), 0.01, "the stats file's threshold step")

    parser = add_command(commands, "compare", compare)
    parser.path("score_files", "the baseline's first, then any others", nargs="+")
    _add_counting(parser)
    parser.add_argument(
        "--frame_shift",
        type=MILLISECONDS,
        nargs="+",
        metavar="N",
        help="milliseconds from one score to the next: one number, or one for each file (default: 10)",
    )
    parser.switch("--each_seed", "a row for each file, even where names differ only as in seed1 and seed2")
    parser.path("--dev_scores", "the same systems' score files for dev, in the same order", nargs="+")
    parser.path("--dev_data", "the dev list")

    parser = add_command(commands, "diff", diff)
    parser.path("a", "a score file or a stats file")
    parser.path("b", "another of the same kind")
    parser.number("--tolerance", ranged(float, 0), 1e-4, "the largest difference that passes")
    add_dictionary(parser)


def _add_counting(parser: Parser) -> None:
    parser.path("--test_data", "the list with labels and durations", True)
    parser.add_argument("--keyword", required=True, help="by name, however spelled, or by column")
    add_dictionary(parser)
    parser.number("--fa_target", RATE, 1.0, "false alarms allowed per hour")
    parser.number(
        "--window_shift", POSITIVE, None, "frames of the (first) file to jump after an alarm (default: half a second's)"
    )
    parser.add_argument(
        "--by", nargs="+", metavar="FIELD", help="also count for each value of a list field, such as condition or spk"
    )
    add_skip_unreadable(parser)


def _truth(arguments: Arguments, list_path: Path) -> "Truth":
    from wakeheads.data.keywords import find_dictionary
    from wakeheads.data.lists import read_list
    from wakeheads.stages.evaluate import Truth

    data = read_list(list_path)
    keyword = find_dictionary(arguments.dict).or_implied_by(data).lookup(arguments.keyword)
    if arguments.skip_unreadable:
        from wakeheads.data.audio import without_unreadable

        data = without_unreadable(data)
    return Truth.of(data, keyword)


def _files(paths: Sequence[Path], frame_shifts: Sequence[float], window_shift: int | None) -> list["ScoredFile"]:
    """All files are silent for the same time after an alarm, as nearly as their frames allow."""
    from wakeheads.frontend.timing import STEP_SECONDS, to_frames
    from wakeheads.stages.evaluate import ScoredFile

    if len(frame_shifts) not in (1, len(paths)):
        raise InputError(f"give one --frame_shift, or one for each of the {len(paths)} score files")
    files, first_seconds = [], frame_shifts[0] / 1000
    for number, path in enumerate(paths):
        frame_seconds = frame_shifts[number % len(frame_shifts)] / 1000
        if window_shift is None:
            jump = to_frames(WINDOW_SHIFT, frame_seconds)
        else:
            jump = to_frames(window_shift, STEP_SECONDS * frame_seconds / first_seconds)
        files.append(ScoredFile(path, frame_seconds, jump))
    return files


def evaluate(arguments: Arguments) -> None:
    """Print the exact false-reject rate at a false-alarm budget.

    The last line is the paper's operating point. The line before it is the tight point: the lowest threshold within
    the budget, which has the fewest misses.
    """
    from wakeheads.formats.atomic import write_file
    from wakeheads.formats.markup import as_markdown
    from wakeheads.metrics import alarm_budget, by_group, caveats
    from wakeheads.metrics.stats_file import SteppedAlarms
    from wakeheads.stages.groups import group_names, group_table

    truth, target = _truth(arguments, arguments.test_data), arguments.fa_target
    groups = {field: group_names(truth.data, field) for field in arguments.by or ()}
    [file] = _files([arguments.score_file], [arguments.frame_shift], arguments.window_shift)
    stepped = SteppedAlarms(arguments.step, file.window_shift) if arguments.stats_file else None
    [trials] = file.trials([truth], alarm_budget(target, truth.hours), arguments.threshold or math.inf, stepped)
    if stepped:
        write_file(arguments.stats_file, stepped.format(trials))

    paper, tight = trials.paper(target), trials.tight(target)
    print(f"positives {paper.positives}, fillers {len(truth.data) - paper.positives}, hours {paper.hours:.4f}")
    for note in caveats(paper, target):
        print(f"note: {note}")
    shared = arguments.threshold or tight.threshold
    for field, names in groups.items():
        caption = f"By {field}, all at the {'given' if arguments.threshold else 'tight'} threshold {shared:.6f}"
        print("\n" + as_markdown([group_table(caption, field, by_group(trials, shared, names))]))
    if arguments.threshold:
        print(f"given: {trials.at(arguments.threshold)}")
    print(f"tight: {tight}\n{paper}")


def compare(arguments: Arguments) -> None:
    """Say whether score files really differ: 95% intervals, and paired tests against the first."""
    from wakeheads.data.lists import leaks
    from wakeheads.formats.markup import as_markdown
    from wakeheads.stages import compare as stage

    paths, dev_paths = arguments.score_files, arguments.dev_scores or []
    if len(dev_paths) != (len(paths) if arguments.dev_data else 0):
        raise InputError("give --dev_data, and one file in --dev_scores for each score file")
    frame_shifts, target = arguments.frame_shift or [10], arguments.fa_target
    files = _files(paths, frame_shifts, arguments.window_shift)
    truth = _truth(arguments, arguments.test_data)
    thresholds, shared_clips = [], []
    if dev_paths:
        dev = _truth(arguments, arguments.dev_data)
        dev_files = _files(dev_paths, frame_shifts, arguments.window_shift)
        thresholds = [stage.threshold_from_file(file, dev, target) for file in dev_files]
        shared_clips = leaks(truth.data, {"dev": dev.data})
    tables, notes = stage.compare(files, truth, target, thresholds, arguments.by or (), not arguments.each_seed)
    print(as_markdown(tables, [*shared_clips, *notes]), end="")


def diff(arguments: Arguments) -> None:
    """Compare two score files or two stats files; exit with 1 past the tolerance."""
    from wakeheads.data.keywords import find_dictionary
    from wakeheads.stages import diff as stage

    found = stage.diff(arguments.a, arguments.b, find_dictionary(arguments.dict))
    worst = f"the largest difference is {found.worst:.6f} at {found.where}" if found.where else "no values differ"
    print(*found.notes, *found.mismatches, f"{found.compared} line(s) compared; {worst}", sep="\n")
    if found.mismatches or found.worst > arguments.tolerance:
        sys.exit(1)
