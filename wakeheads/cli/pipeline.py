"""The paper's stages, one at a time."""

from pathlib import Path
from typing import Any

from wakeheads.bundled import bundled
from wakeheads.cli.arguments import (
    CONTEXT,
    COUNT,
    POSITIVE,
    RATE,
    SHARE,
    Arguments,
    Parser,
    add_checkpoint,
    add_command,
    add_pass,
    backbone_of,
    pass_options,
    ranged,
)
from wakeheads.errors import InputError
from wakeheads.heads import (
    DEFAULT_CONTEXT,
    DEFAULT_GATE,
    LOSSES,
    VARIANTS,
    HeadChoice,
    PoolRule,
    check_choice,
    extended,
)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "extract", extract, "extract_features")
    add_checkpoint(parser)
    parser.path("--test_data", "the list to extract from", True)
    parser.path("--output_dir", "an empty or absent folder for the pool", True)
    parser.add_argument("--keyword", help="the keyword by name, in place of its number")
    parser.number("--keyword_index", COUNT, None, "the keyword's output column (default: 0)")
    parser.number("--keyword_target", COUNT, None, "its dictionary id, which is the same number")
    parser.number("--context", CONTEXT, DEFAULT_CONTEXT, "the window on each side of a peak, in steps of 10 ms")
    parser.number("--pre_thresh", SHARE, DEFAULT_GATE, "the gate: the lowest posterior of a negative's peak")
    parser.number("--peaks_cap", POSITIVE, 20, "the most peaks from one negative")
    parser.number("--min_duration", COUNT, 0, "the earliest that a keyword may peak, in steps of 10 ms")
    add_pass(parser)

    parser = add_command(commands, "train-head", train_head, "train_margin_head")
    parser.path("--train_feats", "the train pool: a folder of .npz files, or a sweep's .pool file", True)
    parser.path("--dev_feats", "the dev pool", True)
    parser.path("--dev_list", "the list that the dev pool came from", True)
    parser.output("--out_model", "the head file to write", True)
    parser.add_argument("--variant", default="v1", help=f"the features: {', '.join(VARIANTS)}, or your own")
    parser.number("--context", CONTEXT, DEFAULT_CONTEXT, "the window on each side of a peak, in steps of 10 ms")
    parser.number("--stored_k", CONTEXT, None, "check that the pools were stored with this context")
    parser.number("--pos_label", COUNT, None, "the keyword's id (default: the pool's own, or else 0)")
    parser.add_argument("--keyword_txt", help="the keyword (default: the pool's own, or else <HEY_SNIPS>)")
    parser.add_argument(
        "--loss", default="hinge", help=f"{', '.join(LOSSES)} (logistic), or your own loss or classifier"
    )
    parser.add_argument("--select", choices=["last", "best"], default="last", help="the epoch to keep")
    parser.number("--epochs", POSITIVE, 300, "passes over the pool")
    parser.number("--lr", ranged(float, 1e-12, 1e3), 1e-3, "Adam's learning rate")
    parser.number("--weight_decay", ranged(float, 0, 1e3), 1e-4, "L2 decay")
    parser.number("--batch_size", POSITIVE, 1024, "windows in each step")
    parser.number("--target_fa", RATE, 1.0, "false alarms an hour, for the dev figure and the head's threshold")
    parser.number("--seed", COUNT, 1, "seeds the start and the shuffles")
    parser.switch("--no_standardize", "leave the features as they are")
    add_python(parser)

    parser = add_command(commands, "score", score, "score_heads_protocols")
    add_checkpoint(parser)
    parser.path("--test_data", "the list to score", True)
    parser.path("--jobs", "JSON list of {name, keyword, keyword_index, heads, gated_dir, baseline_out}", True)
    parser.number("--pre_thresh", SHARE, None, "the gate (default: each head's own)")
    parser.switch("--fuse_warps", "average each candidate's score over the 21 vocal-tract warps")
    parser.number("--expected_utts", POSITIVE, None, "stop unless the list has this many utterances")
    add_python(parser)
    add_pass(parser)

    parser = add_command(commands, "clean-lists", clean_lists, "make_clean_lists")
    parser.path("--test_list", "the full test list", True)
    parser.path("--keys_dir", "holds removed_bad.txt, removed_ultra.txt and removed_vh.txt (default: the paper's)")
    parser.path("--out_dir", "the folder for the three lists", True)


def add_python(parser: Parser) -> None:
    summary = "run your own file, which adds statistics, variants, losses or classifiers"
    parser.path("--python", summary, nargs="+", default=[], metavar="FILE")


def extract(arguments: Arguments) -> None:
    """Write a training pool: the hidden states around each utterance's peaks."""
    from wakeheads.data.lists import read_list
    from wakeheads.stages.extract import extract_windows

    columns = {arguments.keyword_index, arguments.keyword_target} - {None}
    if len(columns) > 1:
        raise InputError("--keyword_index and --keyword_target differ, but a dictionary id is the column; give one")
    options, data = pass_options(arguments), read_list(arguments.test_data)
    backbone = backbone_of(arguments, None if arguments.keyword else data)
    keyword = backbone.dictionary.output(arguments.keyword, min(columns, default=None), backbone.outputs)
    rule = PoolRule(arguments.pre_thresh, arguments.peaks_cap, backbone.frames(arguments.min_duration))
    context = backbone.frames(arguments.context)
    count = extract_windows(backbone, data, keyword, arguments.output_dir, rule, context, options)
    print(f"{arguments.output_dir}: {count} windows for {keyword}")


def train_head(arguments: Arguments) -> None:
    """Train one of the paper's heads, or your own, on a pool."""
    from wakeheads.data.lists import read_list
    from wakeheads.frontend.timing import to_frames
    from wakeheads.heads.files import save_head
    from wakeheads.heads.trainer import Training
    from wakeheads.stages.load_pool import load_pool, pool_frame_seconds
    from wakeheads.stages.train_heads import pool_keyword, pose_problem, train_heads

    choice = HeadChoice(arguments.variant, arguments.loss, arguments.seed)
    training = Training(
        epochs=arguments.epochs,
        lr=arguments.lr,
        weight_decay=arguments.weight_decay,
        batch_size=arguments.batch_size,
        select=arguments.select,
        standardize=not arguments.no_standardize,
    )
    with extended(arguments.python):
        check_choice(choice.variant, choice.loss)
        dev_list = read_list(arguments.dev_list)
        frame_seconds = pool_frame_seconds(arguments.train_feats)
        context = to_frames(arguments.context, frame_seconds)
        stored_k = arguments.stored_k and to_frames(arguments.stored_k, frame_seconds)
        train = load_pool(arguments.train_feats, context, stored_k, [choice.variant])
        dev = load_pool(arguments.dev_feats, context, stored_k, [choice.variant])
        keyword = pool_keyword(train, arguments.pos_label, arguments.keyword_txt)
        problem = pose_problem(train, dev, dev_list, keyword, arguments.target_fa, training)
        [(_, head)] = train_heads([(problem, choice)])
        head.record["args"] |= _recorded(arguments)
        save_head(arguments.out_model, head)

    # The release's sweep scripts take a head as done when its log has the last epoch, counted from 0.
    print(f"epoch {training.epochs - 1} was the last")
    print(f"{arguments.out_model}: dev FRR {100 * head.record['dev_frr']:.4f}% at logit {head.record['dev_thr']:.6f}")
    assert head.tail is not None
    threshold = head.tail.threshold(arguments.target_fa)
    if threshold.note:
        print(f"note: on dev, {threshold.note}")
    print(f"threshold for use: {threshold}")


def _recorded(arguments: Arguments) -> dict[str, Any]:
    given = {name: value for name, value in vars(arguments).items() if name not in ("run", "output_names")}
    paths = {name: str(value) for name, value in given.items() if isinstance(value, Path)}
    return given | paths | {"python": list(map(str, arguments.python))}


def score(arguments: Arguments) -> None:
    """Write score files for the baseline and any heads, in one backbone pass."""
    from wakeheads.data.lists import read_list
    from wakeheads.formats.atomic import refuse_to_overwrite
    from wakeheads.stages import jobs
    from wakeheads.stages import score as stage

    options, data = pass_options(arguments), read_list(arguments.test_data)
    if arguments.expected_utts not in (None, len(data)):
        cause = f"has {len(data)} utterances, not {arguments.expected_utts}"
        raise InputError(f"{data.path}: {cause}; check the list, or correct --expected_utts")
    with extended(arguments.python):
        backbone = backbone_of(arguments)
        files = jobs.read_jobs(arguments.jobs, backbone.dictionary, backbone.outputs)
        files = [file._replace(gate=arguments.pre_thresh) for file in files]
        for file in files:
            refuse_to_overwrite(file.path, arguments.jobs, *arguments.python)
        skipped = stage.score(backbone, data, files, options, fuse_warps=arguments.fuse_warps)
    print(f"{len(files)} score file(s) of {len(data) - len(skipped)} utterances")


def clean_lists(arguments: Arguments) -> None:
    """Write the test list without the audited keys, at each of three cleaning levels."""
    from wakeheads.data.lists import read_list
    from wakeheads.stages.clean_lists import make_clean_lists

    keys_dir = arguments.keys_dir or bundled("audit_lists")
    for path, count in make_clean_lists(read_list(arguments.test_list), keys_dir, arguments.out_dir).items():
        print(f"{path}: {count} utterances")
