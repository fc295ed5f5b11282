"""`wakeheads commands`: the Speech Commands classifiers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeheads.cli.arguments import COUNT, POSITIVE, Arguments, add_command, add_compute, add_group

if TYPE_CHECKING:
    from wakeheads.commands.dataset import SpeechCommands
    from wakeheads.commands.experiment import Recipe


def add_commands(commands: Any) -> None:
    group = add_group(commands, "commands", "Speech Commands classifiers with vocal-tract-length warping.")
    parsers = [add_command(group, run.__name__, run) for run in (train, evaluate, experiment)]
    for parser in parsers:
        parser.path("--corpus", "a Speech Commands folder as downloaded", True)
        add_compute(parser)
    training, evaluation, grid = parsers
    training.path("--model_dir", "gets final.pt; run again with the same folder to resume", True)
    training.add_argument("--classifier", default="tc-resnet8", help="tc-resnet8, gru-attention, kwt-1, bc-resnet-1, …")
    methods = ["baseline", "warped", "concatenated", "control"]
    training.add_argument(
        "--method", choices=methods, default="baseline", help="warped serves both fused and unwarped tests"
    )
    training.path("--recipe", "the recipe whose words and training settings to use", default=Path("small"))
    training.number("--max_epoch", POSITIVE, None, "epochs, in place of the recipe's")
    training.number("--seed", COUNT, 1, "seeds the start, the order, the warps and the augmentation")
    evaluation.path("--model_dir", "a folder that `commands train` wrote", True)
    evaluation.add_argument("--split", choices=["dev", "test"], default="test", help="the clips to classify")
    grid.path("recipe", "a recipe file, or the name of a bundled one, such as small or paper")
    grid.path("--work_dir", "where everything is written", True)


def _recipe(path: Path) -> "Recipe":
    from wakeheads.bundled import find_recipe
    from wakeheads.commands.experiment import Recipe
    from wakeheads.formats.documents import read_yaml

    return read_yaml(find_recipe(path, "commands"), Recipe)


def _data(arguments: Arguments, words: list[str]) -> "SpeechCommands":
    from wakeheads.commands.dataset import SpeechCommands

    return SpeechCommands(arguments.corpus, words, arguments.num_workers, arguments.skip_unreadable)


def train(arguments: Arguments) -> None:
    """Train one classifier by one method."""
    from msgspec import structs

    from wakeheads.commands.runs import train_classifier

    recipe = _recipe(arguments.recipe)
    recipe.plan = structs.replace(recipe.plan, max_epoch=arguments.max_epoch or recipe.plan.max_epoch)
    run = (arguments.classifier, arguments.method, recipe.settings(arguments.seed), arguments.model_dir)
    train_classifier(_data(arguments, recipe.words), *run, arguments.gpu)
    print(arguments.model_dir / "final.pt")


def evaluate(arguments: Arguments) -> None:
    """Print a classifier's accuracy without a warp, fused over the warps, and at each."""
    from wakeheads.backbones.engines.device import choose_device
    from wakeheads.commands.runs import evaluate_classifier, read_description
    from wakeheads.frontend.warps import ALPHAS

    data = _data(arguments, read_description(arguments.model_dir).words)
    outcome = evaluate_classifier(data, arguments.model_dir, choose_device(arguments.gpu), arguments.split)
    rows = {f"warp {alpha:.2f}": correct for alpha, correct in zip(ALPHAS, outcome.by_warp, strict=False)}
    rows |= {"unwarped": outcome.plain, "fused": outcome.fused} if rows else {"concatenated": outcome.plain}
    for name, correct in rows.items():
        print(f"{name}: {sum(correct)}/{sum(outcome.totals)} = {outcome.percent(correct):.2f}%")


def experiment(arguments: Arguments) -> None:
    """Run a recipe's classifiers, methods and seeds, and write tables and plots. Run it again to resume."""
    from wakeheads.commands.experiment import run_experiment

    recipe = _recipe(arguments.recipe)
    print(run_experiment(recipe, _data(arguments, recipe.words), arguments.work_dir, arguments.gpu), end="")
