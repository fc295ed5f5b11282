"""`wakeheads commands`: the Speech Commands classifiers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeheads.cli.arguments import COUNT, POSITIVE, Arguments, add_command, add_compute, add_group

if TYPE_CHECKING:
    from wakeheads.commands.dataset import SpeechCommands
    from wakeheads.commands.experiment import Grid


def add_commands(commands: Any) -> None:
    group = add_group(commands, "commands", "Speech Commands classifiers with vocal-tract-length warping.")
    parsers = [add_command(group, run.__name__, run) for run in (train, evaluate, experiment)]
    for parser in parsers:
        parser.path("--corpus", "a Speech Commands folder as downloaded", required=True)
        add_compute(parser)
    training, evaluation, grid = parsers
    training.path("--model_dir", "gets final.pt; run again with the same folder to resume", required=True)
    training.add_argument(
        "--classifier", default="tc-resnet8", help="tc-resnet8, gru-attention, kwt-1, mdtc, bc-resnet-1, …"
    )
    methods = ["baseline", "warped", "concatenated", "control"]
    training.add_argument(
        "--method", choices=methods, default="baseline", help="warped serves both fused and unwarped tests"
    )
    training.path("--recipe", "the recipe whose words and training settings to use", default=Path("small"))
    training.number("--max_epoch", POSITIVE, None, "epochs, in place of the recipe's")
    training.number("--seed", COUNT, 1, "seeds the start, the order, the warps and the augmentation")
    evaluation.path("--model_dir", "a folder that `commands train` wrote")
    evaluation.path("--checkpoint", "or a classifier that wekws trained")
    evaluation.path("--config", "its config (default: config.yaml beside it)")
    evaluation.path("--dict", "its classes, as lines such as `yes 1` (default: the eleven of wekws's example)")
    evaluation.add_argument("--split", choices=["dev", "test"], default="test", help="the clips to classify")
    grid.path("recipe", "a recipe file, or the name of a bundled one, such as small or paper")
    grid.path("--work_dir", "where everything is written", required=True)


def _recipe(path: Path) -> "Grid":
    from wakeheads.bundled import find_recipe
    from wakeheads.commands.experiment import Grid
    from wakeheads.formats.documents import read_yaml

    return read_yaml(find_recipe(path, "commands"), Grid)


def _data(arguments: Arguments, words: list[str]) -> "SpeechCommands":
    from wakeheads.commands.dataset import SpeechCommands

    return SpeechCommands(arguments.corpus, words, arguments.num_workers, arguments.skip_unreadable)


def train(arguments: Arguments) -> None:
    """Train one classifier by one method."""
    from msgspec import structs

    from wakeheads.commands.runs import train_classifier

    recipe = _recipe(arguments.recipe)
    recipe.plan = structs.replace(recipe.plan, max_epoch=arguments.max_epoch or recipe.plan.max_epoch)
    data = _data(arguments, recipe.words)
    settings = recipe.settings(arguments.seed)
    train_classifier(data, arguments.classifier, arguments.method, settings, arguments.model_dir, arguments.gpu)
    print(arguments.model_dir / "final.pt")


def evaluate(arguments: Arguments) -> None:
    """Print a classifier's accuracy without a warp, fused over the warps, and at each."""
    from wakeheads.backbones.engines.device import choose_device
    from wakeheads.commands.runs import evaluate_classifier, read_description
    from wakeheads.commands.wekws import WekwsClassifier
    from wakeheads.errors import InputError
    from wakeheads.frontend.warps import ALPHAS

    device = choose_device(arguments.gpu)
    if arguments.checkpoint and not arguments.model_dir:
        classifier = WekwsClassifier(arguments.checkpoint, arguments.config, arguments.dict)
        outcome = classifier.evaluate(_data(arguments, words=[]), device, arguments.split)
    elif arguments.model_dir and not (arguments.checkpoint or arguments.config or arguments.dict):
        data = _data(arguments, read_description(arguments.model_dir).words)
        outcome = evaluate_classifier(data, arguments.model_dir, device, arguments.split)
    else:
        raise InputError("give either --model_dir, or a wekws classifier's --checkpoint, --config and --dict")
    rows = {f"warp {alpha:.2f}": correct for alpha, correct in zip(ALPHAS, outcome.by_warp, strict=False)}
    rows |= {"unwarped": outcome.plain, "fused": outcome.fused} if rows else {"concatenated": outcome.plain}
    for name, correct in rows.items():
        print(f"{name}: {sum(correct)}/{sum(outcome.totals)} = {outcome.percent(correct):.2f}%")


def experiment(arguments: Arguments) -> None:
    """Run a recipe's classifiers, methods and seeds, and write tables and plots. Run it again to resume."""
    from wakeheads.commands.experiment import run_experiment

    recipe = _recipe(arguments.recipe)
    print(run_experiment(recipe, _data(arguments, recipe.words), arguments.work_dir, arguments.gpu), end="")
