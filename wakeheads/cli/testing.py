"""Measuring a detector as it is used."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeheads.cli.arguments import (
    COUNT,
    RATE,
    Arguments,
    Parser,
    add_command,
    add_skip_unreadable,
    add_workers,
    ranged,
)
from wakeheads.cli.live import add_detector, detector_of
from wakeheads.errors import InputError

if TYPE_CHECKING:
    from wakeheads.data.lists import DataList
    from wakeheads.stages.conditions import Plan

# Written out, as the table that defines them takes a second to import. A test holds the two together.
CONDITIONS_HELP = (
    "any of clean, hiss:DBFS, noise:SNR, music:SNR, talker:SNR, sentence, room:SECONDS, gain:DB, clipping:DB, 8khz,"
    " dropouts:MS, pace:FACTOR and pitch:FACTOR; each number has a default, and + chains them, as in talker:5+room"
)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "test", test)
    add_detector(parser)
    _add_audio(parser)
    parser.add_argument(
        "--fa_target", nargs="+", type=RATE, default=(1, 0.2, 5), metavar="N", help="other thresholds to show, as FA/h"
    )
    parser.add_argument("--by", nargs="+", default=(), metavar="FIELD", help="condition, speaker, or any list field")
    parser.path("--dict", "a wekws dictionary, for a list whose labels are numbers")
    parser.output("--out_csv", "write every figure to this file too")

    parser = add_command(commands, "conditions", conditions)
    _add_audio(parser)
    parser.path("--out_dir", "a new folder for the audio and its data.list", True)
    parser.number("--rate", ranged(int, 8000, 48_000), 16_000, "the sample rate to write")


def _add_audio(parser: Parser) -> None:
    parser.path("--test_data", "a list, or a folder that holds a folder for each keyword and one named other", True)
    parser.add_argument("--conditions", nargs="+", default=(), metavar="NAME", help=CONDITIONS_HELP)
    parser.switch("--join", "shuffle each condition's clips and join them into one stream")
    parser.path("--noises", "your own noise, as a folder or a list (default: made-up noise)")
    parser.path("--rooms", "your own impulse responses, as a folder or a list (default: made-up rooms)")
    parser.path("--speech", "speech without a keyword, as a folder or a list (default: the filler clips)")
    parser.number("--seed", COUNT, 0, "of the conditions and the shuffle")
    add_workers(parser)
    add_skip_unreadable(parser)


def _clips_of(arguments: Arguments) -> "DataList":
    from wakeheads.data.audio import without_unreadable
    from wakeheads.data.folders import read_folder_list
    from wakeheads.data.lists import read_list

    path = arguments.test_data
    data = read_folder_list(path) if path.is_dir() else read_list(path)
    return without_unreadable(data, arguments.num_workers, channel=None) if arguments.skip_unreadable else data


def _recordings(path: Path | None) -> "DataList | None":
    from wakeheads.data.folders import AUDIO_SUFFIXES, list_of_files
    from wakeheads.data.lists import DataList, Utterance, read_list

    if path is None:
        return None
    if path.suffix.lower() in AUDIO_SUFFIXES and path.is_file():
        return DataList(path, [Utterance("recording", wav=str(path.resolve()))])
    return list_of_files(path) if path.is_dir() else read_list(path)


def _plan_of(arguments: Arguments) -> "Plan":
    from wakeheads.data.conditions import Condition
    from wakeheads.stages.conditions import Plan

    return Plan(
        conditions=[Condition.parse(name) for name in arguments.conditions],
        join=arguments.join,
        seed=arguments.seed,
        speech=_recordings(arguments.speech),
        noises=_recordings(arguments.noises),
        rooms=_recordings(arguments.rooms),
    )


def test(arguments: Arguments) -> None:
    """Measure a detector on a list or folders: recall, false alarms an hour, and delay."""
    from wakeheads.data.keywords import read_dictionary
    from wakeheads.formats.atomic import write_file
    from wakeheads.formats.markup import as_markdown, csv_table, spreadsheet_text
    from wakeheads.stages.detector_results import measure_detector, result_tables

    plan = _plan_of(arguments)
    results, notes = measure_detector(
        detector_of(arguments),
        _clips_of(arguments),
        fa_targets=arguments.fa_target,
        by=list(dict.fromkeys([*arguments.by, *(["condition"] if len(plan.conditions) > 1 else [])])),
        plan=plan,
        dictionary=read_dictionary(arguments.dict) if arguments.dict else None,
        workers=arguments.num_workers,
    )
    print(as_markdown(result_tables(results), notes), end="")
    if arguments.out_csv:
        rows = [result.as_row() for result in results]
        for row in rows:
            row |= {name: spreadsheet_text(value) for name, value in row.items() if isinstance(value, str)}
        write_file(arguments.out_csv, csv_table(rows))


def conditions(arguments: Arguments) -> None:
    """Write a list's audio again with noise, other talkers, rooms and the like."""
    from wakeheads.stages.conditions import LIST_NAME, write_conditions

    if not arguments.conditions and not arguments.join:
        raise InputError("there is nothing to change; name some --conditions, or pass --join")
    plan = _plan_of(arguments)
    rows = write_conditions(_clips_of(arguments), plan, arguments.out_dir, arguments.rate, arguments.num_workers)
    hours = sum(row.duration or 0 for row in rows) / 3600
    print(f"{arguments.out_dir / LIST_NAME}: {len(rows)} clips, {hours:.2f} h")
