"""`wakeheads phonemes`: the GTC recogniser, and keywords from text."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeheads.cli.arguments import COUNT, POSITIVE, Arguments, add_command, add_compute, add_group
from wakeheads.cli.backbones import add_run_options, add_training, run_options, training_config, training_lists

if TYPE_CHECKING:
    from wakeheads.backbones.config import Config
    from wakeheads.phonemes.lexicon import Lexicon
    from wakeheads.phonemes.transcripts import Transcripts


def _variants(text: str) -> float | None:
    return None if text == "all" else POSITIVE(text)


def add_commands(commands: Any) -> None:
    group = add_group(commands, "phonemes", "Phoneme recognition with several pronunciations, and keywords from text.")
    parsers = [add_command(group, run.__name__, run) for run in (train, evaluate, experiment, keyword)]
    training, evaluation, grid, typed = parsers
    for parser in parsers:
        parser.path("--lexicon", "`word phoneme …` files, which add up (default: cmudict)", nargs="+")
    for parser in (training, evaluation, grid):
        parser.switch("--skip_unknown", "name the words that the lexicon lacks, and leave their utterances out")
    for parser in (training, grid):
        parser.path("--config", "one with `criterion: gtc`, or a bundled one (default: small, or the checkpoint's)")
    for parser in (evaluation, typed):
        parser.path("--model_dir", "a folder that `phonemes train` wrote", True)
    add_training(training)
    training.add_argument(
        "--variants", type=_variants, default="all", metavar="N", help="pronunciations a word; 1 is CTC"
    )
    evaluation.path("--test_data", "a list with transcripts", True)
    add_compute(evaluation)
    grid.path("--lists", "holds train.list, dev.list and test.list", True, metavar="DIR")
    grid.path("--work_dir", "where everything is written", True)
    grid.add_argument(
        "--variants", type=_variants, nargs="+", metavar="N", help="the n to compare with 1 (default: 2 3 all)"
    )
    grid.add_argument(
        "--seeds", type=COUNT, nargs="+", metavar="N", help="train each n once for each (default: --seed)"
    )
    add_run_options(grid)
    typed.add_argument("phrases", nargs="+", metavar="phrase", help='a wake word, such as "hey atlas"')
    typed.path("--out_dir", "an empty or absent folder for the backbone", True)


def _lexicon(arguments: Arguments) -> "Lexicon":
    from wakeheads.phonemes.lexicon import CMUDICT, Lexicon

    return Lexicon(arguments.lexicon or [CMUDICT])


def _config(arguments: Arguments) -> "Config":
    return training_config(arguments, "phonemes", default="small", criterion="gtc")


def _transcripts(arguments: Arguments, path: Path, lexicon: "Lexicon") -> "Transcripts":
    from wakeheads.data.lists import read_list
    from wakeheads.phonemes.transcripts import transcribe

    return transcribe(read_list(path), lexicon, arguments.skip_unknown)


def train(arguments: Arguments) -> None:
    """Train or fine-tune a causal phoneme recogniser on transcribed speech."""
    from wakeheads.phonemes.model import RecogniserTraining

    config, lexicon = _config(arguments), _lexicon(arguments)
    train_set, dev_set = (_transcripts(arguments, path, lexicon) for path in training_lists(arguments))
    training = RecogniserTraining(config, train_set, dev_set, lexicon)
    print(training.run(arguments.variants, arguments.model_dir, run_options(arguments)))


def evaluate(arguments: Arguments) -> None:
    """Print a recogniser's phoneme error rate and, given transcribed phones, the oracle label error rate."""
    from wakeheads.phonemes.scoring import score_recogniser
    from wakeheads.stages.backbone_pass import PassOptions

    transcripts = _transcripts(arguments, arguments.test_data, _lexicon(arguments))
    options = PassOptions(num_workers=arguments.num_workers, skip_unreadable=arguments.skip_unreadable)
    scores = score_recogniser(arguments.model_dir, transcripts, options, arguments.gpu)
    for kind, errors in scores.errors.items():
        print(f"phoneme error rate against the {kind}: {errors}")
    if scores.oracle:
        print(f"oracle label error rate: {scores.oracle}")


def experiment(arguments: Arguments) -> None:
    """Compare 1, 2, 3 and all pronunciations a word. Run it again to resume."""
    from wakeheads.data.lists import SPLITS, find_list
    from wakeheads.phonemes.experiment import run_experiment

    config, lexicon = _config(arguments), _lexicon(arguments)
    splits = {split: _transcripts(arguments, find_list(arguments.lists, split), lexicon) for split in SPLITS}
    variants = arguments.variants or [2, 3, None]
    seeds, options = arguments.seeds or [arguments.seed], run_options(arguments)
    print(run_experiment(config, splits, lexicon, variants, seeds, arguments.work_dir, options), end="")


def keyword(arguments: Arguments) -> None:
    """Make a backbone for typed phrases from a recogniser, with no recording of them."""
    from wakeheads.phonemes.model import make_keyword_backbone

    make_keyword_backbone(arguments.model_dir, arguments.phrases, _lexicon(arguments), arguments.out_dir)
    print(arguments.out_dir / "final.pt")
