"""The paper's stages, one at a time."""

from typing import Any

from wakeheads.bundled import bundled
from wakeheads.cli.arguments import (
    CONTEXT,
    COUNT,
    POSITIVE,
    RATE,
    SHARE,
    Arguments,
    add_checkpoint,
    add_command,
    add_pass,
    backbone_of,
    pass_options,
    ranged,
)
from wakeheads.errors import InputError


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "extract", extract, "extract_features")
    add_checkpoint(parser)
    parser.path("--test_data", "the list to extract from", True)
    parser.path("--output_dir", "an empty or absent folder for the pool", True)
    parser.add_argument("--keyword", help="the keyword by name, in place of its number")
    parser.number("--keyword_index", COUNT, None, "the keyword's output column (default: 0)")
    parser.number("--keyword_target", COUNT, None, "its dictionary id, which is the same number")
    parser.number("--context", CONTEXT, 15, "frames on each side of a peak")
    parser.number("--pre_thresh", SHARE, 0.1, "the gate: the lowest posterior of a negative's peak")
    parser.number("--peaks_cap", POSITIVE, 20, "the most peaks from one negative")
    parser.number("--min_duration", COUNT, 0, "the first frame at which a keyword may peak")
    add_pass(parser)

    parser = add_command(commands, "train-head", train_head, "train_margin_head")
    parser.path("--train_feats", "the train pool: a folder of .npz files, or a sweep's .pool file", True)
    parser.path("--dev_feats", "the dev pool", True)
    parser.path("--dev_list", "the list that the dev pool came from", True)
    parser.path("--out_model", "the head file to write", True)
    parser.add_argument("--variant", choices=["anchor", "v1", "v2", "v2.5", "v3"], default="v1", help="features")
    parser.number("--context", CONTEXT, 15, "frames on each side of a peak")
    parser.number("--stored_k", CONTEXT, None, "check that the pools were stored with this context")
    parser.number("--pos_label", COUNT, None, "the keyword's id (default: the pool's own, or else 0)")
    parser.add_argument("--keyword_txt", help="the keyword (default: the pool's own, or else <HEY_SNIPS>)")
    parser.add_argument("--loss", choices=["hinge", "ce"], default="hinge", help="ce is the logistic loss")
    parser.add_argument("--select", choices=["last", "best"], default="last", help="the epoch to keep")
    parser.number("--epochs", POSITIVE, 300, "passes over the pool")
    parser.number("--lr", ranged(float, 1e-12, 1e3), 1e-3, "Adam's learning rate")
    parser.number("--weight_decay", ranged(float, 0, 1e3), 1e-4, "L2 decay")
    parser.number("--batch_size", POSITIVE, 1024, "windows in each step")
    parser.number("--target_fa", RATE, 1.0, "FA/h of the dev figure")
    parser.number("--seed", COUNT, 1, "seeds the start and the shuffles")
    parser.switch("--no_standardize", "leave the features as they are")

    parser = add_command(commands, "score", score, "score_heads_protocols")
    add_checkpoint(parser)
    parser.path("--test_data", "the list to score", True)
    parser.path("--jobs", "JSON list of {name, keyword, keyword_index, heads, gated_dir, baseline_out}", True)
    parser.number("--pre_thresh", SHARE, None, "the gate (default: 0.1, or a fitted head's own)")
    parser.switch("--fuse_warps", "average each candidate's score over the 21 vocal-tract warps")
    parser.number("--expected_utts", POSITIVE, None, "stop unless the list has this many utterances")
    add_pass(parser)

    parser = add_command(commands, "clean-lists", clean_lists, "make_clean_lists")
    parser.path("--test_list", "the full test list", True)
    parser.path("--keys_dir", "holds removed_bad.txt, removed_ultra.txt and removed_vh.txt (default: the paper's)")
    parser.path("--out_dir", "the folder for the three lists", True)


def extract(arguments: Arguments) -> None:
    """Write a training pool: the hidden states around each utterance's peaks."""
    from wakeheads.data.lists import read_list
    from wakeheads.heads.candidates import PoolRule
    from wakeheads.stages.extract import extract_windows

    columns = {arguments.keyword_index, arguments.keyword_target} - {None}
    if len(columns) > 1:
        raise InputError("--keyword_index and --keyword_target differ, but a dictionary id is the column; give one")
    options, data = pass_options(arguments), read_list(arguments.test_data)
    backbone = backbone_of(arguments, None if arguments.keyword else data)
    keyword = backbone.dictionary.output(arguments.keyword, min(columns, default=None), backbone.engine.outputs)
    rule = PoolRule(arguments.pre_thresh, arguments.peaks_cap, arguments.min_duration)
    count = extract_windows(backbone, data, keyword, arguments.output_dir, rule, arguments.context, options)
    print(f"{arguments.output_dir}: {count} windows for {keyword}")


def train_head(arguments: Arguments) -> None:
    """Train one of the paper's heads on a pool."""
    from wakeheads.data.lists import read_list
    from wakeheads.formats.atomic import refuse_to_overwrite
    from wakeheads.heads.files import save_head
    from wakeheads.heads.trainer import HeadChoice, Training
    from wakeheads.stages.load_pool import load_pool
    from wakeheads.stages.train_heads import pool_keyword, pose_problem, train_heads

    pools, dev_list = (arguments.train_feats, arguments.dev_feats), read_list(arguments.dev_list)
    refuse_to_overwrite(arguments.out_model, arguments.dev_list, *pools)
    train, dev = (load_pool(path, arguments.context, arguments.stored_k) for path in pools)
    keyword = pool_keyword(train, arguments.pos_label, arguments.keyword_txt)
    rates = (arguments.epochs, arguments.lr, arguments.weight_decay, arguments.batch_size)
    training = Training(*rates, arguments.select, not arguments.no_standardize)
    problem = pose_problem(train, dev, dev_list, keyword, arguments.target_fa, training)
    [(_, head)] = train_heads([(problem, HeadChoice(arguments.variant, arguments.loss, arguments.seed))])
    given = {name: value for name, value in vars(arguments).items() if name != "run"}
    head.record["args"] |= {name: str(v) if hasattr(v, "parts") else v for name, v in given.items()}
    save_head(arguments.out_model, head)
    print(f"{arguments.out_model}: dev FRR {100 * head.record['dev_frr']:.4f}% at logit {head.record['dev_thr']:.6f}")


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
    backbone = backbone_of(arguments)
    files = jobs.read_jobs(arguments.jobs, backbone.dictionary, backbone.engine.outputs)
    for file in files:
        refuse_to_overwrite(file.path, arguments.jobs, arguments.config)
    skipped = stage.score(backbone, data, files, options, arguments.pre_thresh, arguments.fuse_warps)
    print(f"{len(files)} score file(s) of {len(data) - len(skipped)} utterances")


def clean_lists(arguments: Arguments) -> None:
    """Write the test list without the audited keys, at each of three cleaning levels."""
    from wakeheads.data.lists import read_list
    from wakeheads.stages.clean_lists import make_clean_lists

    keys_dir = arguments.keys_dir or bundled("audit_lists")
    for path, count in make_clean_lists(read_list(arguments.test_list), keys_dir, arguments.out_dir).items():
        print(f"{path}: {count} utterances")
