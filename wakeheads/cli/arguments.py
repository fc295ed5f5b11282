"""Argument types and the groups of flags that several commands share."""

import argparse
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from wakeheads.constants import MAX_CONTEXT
from wakeheads.errors import InputError
from wakeheads.formats.atomic import refuse_to_overwrite

if TYPE_CHECKING:
    from wakeheads.backbones.backbone import Backbone
    from wakeheads.data.lists import DataList
    from wakeheads.stages.backbone_pass import PassOptions

Arguments = argparse.Namespace

READ_IN_FOLDERS = ("*.list", "*/data.list", "dict.txt", "words.txt")


class _Help(argparse.HelpFormatter):
    def _get_help_string(self, action: argparse.Action) -> str:
        has_default = action.default is not False and action.default not in (None, (), [], argparse.SUPPRESS)
        return f"{action.help} (default: %(default)s)" if has_default else action.help or ""


class _Store(argparse.Action):
    """argparse would keep only the last of two values. Here lists add up, and anything else is refused."""

    def __call__(self, parser: argparse.ArgumentParser, found: Arguments, values: Any, flag: str | None = None) -> None:
        given = vars(found).setdefault("given_flags", set())
        if self.dest in given:
            before = getattr(found, self.dest)
            if self.nargs in ("+", "*"):
                values = [*before, *values]
            elif values != before:
                parser.error(f"{flag} is given twice, as {before} and {values}; give it once")
        given.add(self.dest)
        setattr(found, self.dest, values)


def _literal(text: str) -> str:
    """argparse takes a help text as a format."""
    return text.replace("%", "%%")


class Parser(argparse.ArgumentParser):
    listing = ""  # Follows the help as it stands.

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, formatter_class=_Help)
        for name in (None, "store"):
            self.register("action", name, _Store)

    def add_argument(self, *flags: str, **settings: Any) -> argparse.Action:
        if settings.get("help"):
            settings["help"] = _literal(settings["help"])
        return super().add_argument(*flags, **settings)

    def format_help(self) -> str:
        return super().format_help() + self.listing

    def parse_args(self, *given: Any, **settings: Any) -> Any:
        arguments = super().parse_args(*given, **settings)
        vars(arguments).pop("given_flags", None)
        return arguments

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see --help\n")

    def path(self, flag: str, help: str, required: bool = False, **settings: Any) -> None:
        if required:  # argparse refuses the setting for a positional argument, even when it is False.
            settings["required"] = True
        self.add_argument(flag, type=Path, help=help, **settings)

    def output(self, flag: str, help: str, required: bool = False, **settings: Any) -> None:
        """A path that the command writes, which `check_outputs` keeps apart from all that it reads."""
        self.path(flag, help, required, **settings)
        self.set_defaults(output_names=(*(self.get_default("output_names") or ()), flag.lstrip("-")))

    def number(self, flag: str, kind: Callable[[str], float], default: float | None, help: str) -> None:
        self.add_argument(flag, type=kind, default=default, help=help, metavar="N")

    def switch(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", help=help)


def add_command(commands: Any, name: str, run: Callable[[Arguments], None], *aliases: str) -> Parser:
    summary = (run.__doc__ or "").splitlines()[0]
    parser = commands.add_parser(name, aliases=aliases, help=_literal(summary), description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def add_group(commands: Any, name: str, summary: str) -> Any:
    parser = commands.add_parser(name, help=_literal(summary), description=summary)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def check_outputs(arguments: Arguments, *other_inputs: Path) -> None:
    """Refuse, before any work, an output file that is another argument, a recording or a trained backbone."""
    for name in getattr(arguments, "output_names", ()):
        output = getattr(arguments, name)
        if output is None or not output.is_file():
            continue
        others = [value for key, value in vars(arguments).items() if key != name]
        values = chain.from_iterable(value if isinstance(value, list) else [value] for value in others)
        inputs = [value for value in values if isinstance(value, Path)]
        # A named folder stands for the lists or the dictionary in it.
        inside = [path for folder in inputs for pattern in READ_IN_FOLDERS for path in folder.glob(pattern)]
        refuse_to_overwrite(output, *inputs, *inside, *other_inputs)


def ranged(kind: type, low: float, high: float = 2**31) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            noun = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f"{text!r} is not {noun} from {low:g} to {high:g}")
        return value

    return parse


COUNT, POSITIVE = ranged(int, 0), ranged(int, 1)
SHARE, RATE, CONTEXT = ranged(float, 0, 1), ranged(float, 0, 1e6), ranged(int, 1, MAX_CONTEXT)


def add_dictionary(parser: Parser) -> None:
    parser.path("--dict", "wekws dictionary, a folder or its file (default: ./dict, or dict beside the checkpoint)")


def add_checkpoint(parser: Parser, required: bool = True) -> None:
    parser.path("--checkpoint", "a wekws checkpoint, or your Python file that sets `backbone`", required)
    parser.path("--config", "its config (default: config.yaml beside it, or else read from the checkpoint)")
    add_dictionary(parser)


def add_skip_unreadable(parser: Parser) -> None:
    parser.switch("--skip_unreadable", "list unreadable audio and go on without it")


def add_workers(parser: Parser) -> None:
    parser.number("--num_workers", ranged(int, 0, 1024), 0, "threads; 0 uses every core")


def add_compute(parser: Parser) -> None:
    parser.number("--gpu", ranged(int, -1), -1, "GPU number, or -1 for the CPU")
    add_workers(parser)
    add_skip_unreadable(parser)


def add_pass(parser: Parser) -> None:
    add_compute(parser)
    parser.path("--wekws", "build the model with this wekws checkout", metavar="DIR")
    parser.number("--batch_size", POSITIVE, 16, "clips in each backbone call")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the backbone on this Dask cluster")
    parser.switch("--pin_memory", "send audio to the GPU through pinned memory")
    parser.number("--prefetch", COUNT, None, "taken as wekws takes it, but read-ahead is automatic")


def pass_options(arguments: Arguments) -> "PassOptions":
    from wakeheads.stages.backbone_pass import PassOptions

    if arguments.scheduler and (arguments.wekws or arguments.gpu >= 0):
        raise InputError("--scheduler runs the built-in backbones on CPUs; leave out --wekws and --gpu")
    return PassOptions(arguments.batch_size, arguments.num_workers, arguments.scheduler, arguments.skip_unreadable)


def backbone_of(arguments: Arguments, labelled: "DataList | None" = None) -> "Backbone":
    """With `labelled`, that list may stand in for a missing dictionary."""
    from wakeheads.backbones.loader import load_backbone

    backbone = load_backbone(
        arguments.checkpoint,
        config=arguments.config,
        dictionary=arguments.dict,
        wekws=arguments.wekws,
        gpu=arguments.gpu,
        pin_memory=arguments.pin_memory,
    )
    check_outputs(arguments, *backbone.files)
    if labelled is None:
        return backbone
    return replace(backbone, dictionary=backbone.dictionary.or_implied_by(labelled, backbone.outputs))
