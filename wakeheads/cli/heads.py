"""Beyond the paper: the fitted head."""

from dataclasses import replace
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
from wakeheads.constants import DEFAULT_WHISPER
from wakeheads.errors import InputError


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "fit", fit)
    add_checkpoint(parser)
    parser.path("--train_list", "what the head learns from", True)
    parser.path("--dev_list", "sets the threshold, and nothing else", True)
    parser.add_argument("--keyword", required=True, help="by name, however spelled, or by column")
    parser.number("--keyword_index", COUNT, None, "its column, if there is no dictionary")
    parser.output("--out_model", "the head file to write", True)
    parser.number("--fa_target", RATE, 1.0, "false alarms allowed per hour")
    parser.switch("--verifier", "have Whisper verify the head's best candidates; it misses far less")
    parser.add_argument("--whisper", metavar="NAME", help="a Hugging Face name or a folder (default: whisper-tiny)")
    parser.number("--seed", COUNT, 1, "seeds the augmentation")
    add_pass(parser)


def fit(arguments: Arguments) -> None:
    """Train a head for rooms on a frozen backbone, with its gate and threshold."""
    from wakeheads.data.lists import read_list
    from wakeheads.heads.files import save_head
    from wakeheads.heads.verifier.whisper import Whisper
    from wakeheads.metrics import to_scores
    from wakeheads.stages.fit import fit_heads

    if arguments.whisper and not arguments.verifier:
        raise InputError("--whisper names the verifier's model; add --verifier, or leave it out")
    options = pass_options(arguments)
    train = read_list(arguments.train_list)
    dev = read_list(arguments.dev_list)
    backbone = backbone_of(arguments, train)
    keyword = backbone.dictionary.output(arguments.keyword, arguments.keyword_index, backbone.outputs)
    whisper = Whisper(arguments.whisper or DEFAULT_WHISPER) if arguments.verifier else None
    [fitted], _ = fit_heads(
        backbone, train, dev, [keyword], arguments.fa_target, arguments.seed, options, whisper=whisper
    )
    save_head(arguments.out_model, fitted.head)
    if fitted.threshold.note:
        print(f"note: on dev, {fitted.threshold.note}")
    print(f"threshold for use: {fitted.threshold}")
    as_score = replace(fitted.point, threshold=float(to_scores(fitted.point.threshold)))
    print(f"{arguments.out_model}: {keyword} on dev: {as_score}")
