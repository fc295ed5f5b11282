"""Whole experiments."""

from pathlib import Path
from typing import Any

from wakeheads.cli.arguments import RATE, Arguments, add_checkpoint, add_command, add_pass, pass_options


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "demo", demo)
    parser.path("--work_dir", "where everything is written", default=Path("exp/demo"))

    parser = add_command(commands, "sweep", sweep)
    parser.path("recipe", "a recipe file, or the name of a bundled one, such as snips or mobvoi")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--lists", type=Path, metavar="DIR", help="holds train.list, dev.list and test.list")
    source.add_argument("--corpus", type=Path, metavar="DIR", help="a corpus as downloaded, or folders of audio")
    parser.path("--work_dir", "where everything is written (default: exp/ and the recipe's name)")
    parser.number("--fa_target", RATE, None, "false alarms allowed per hour, in place of the recipe's")
    parser.switch("--fit", "add a row for `wakeheads fit`, whatever the recipe says")
    add_checkpoint(parser, required=False)
    add_pass(parser)


def demo(arguments: Arguments) -> None:
    """Run the real sweep, offline, on a bundled checkpoint and synthetic speech."""
    from wakeheads.bundled import DEMO_CORPUS, bundled
    from wakeheads.sweep.recipe import read_recipe
    from wakeheads.sweep.run import run_sweep

    recipe = read_recipe(bundled("recipes") / "demo.yaml")
    print(run_sweep(recipe, arguments.work_dir, DEMO_CORPUS), end="")
    print(f"\nCurves and the worst errors: {arguments.work_dir / 'report.html'}")


def sweep(arguments: Arguments) -> None:
    """Run a recipe from audio to tables. Run it again to resume."""
    from wakeheads.sweep.recipe import read_recipe
    from wakeheads.sweep.run import run_sweep

    recipe = read_recipe(arguments.recipe)
    recipe.checkpoint = arguments.checkpoint or recipe.checkpoint
    recipe.config = arguments.config or recipe.config
    recipe.dictionary = arguments.dict or recipe.dictionary
    recipe.fa_target = recipe.fa_target if arguments.fa_target is None else arguments.fa_target
    recipe.fit |= arguments.fit
    data = (arguments.work_dir or Path("exp", recipe.name), arguments.lists, arguments.corpus)
    print(
        run_sweep(recipe, *data, pass_options(arguments), arguments.wekws, arguments.gpu, arguments.pin_memory), end=""
    )
