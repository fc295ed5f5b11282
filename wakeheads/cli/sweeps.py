"""Whole experiments."""

from contextlib import nullcontext
from functools import partial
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
    parser.add_argument(
        "--fa_target", type=RATE, nargs="+", metavar="N", help="false alarms allowed per hour, in place of the recipe's"
    )
    parser.add_argument("--by", nargs="+", metavar="FIELD", help="fields of the test list to break the misses down by")
    parser.switch("--fit", "add a row for `wakeheads fit`, whatever the recipe says")
    parser.switch("--verifier", "add that row, and one for `wakeheads fit --verifier`")
    parser.add_argument("--whisper", metavar="NAME", help="a Hugging Face name or a folder (default: whisper-tiny)")
    add_checkpoint(parser, required=False)
    add_pass(parser)


def demo(arguments: Arguments) -> None:
    """Run a real sweep, offline, on a bundled checkpoint and synthetic speech."""
    from wakeheads.sweep.rehearsal import rehearsal

    with nullcontext() if arguments.work_dir.exists() else rehearsal():
        from wakeheads.bundled import bundled
        from wakeheads.sweep.demo import demo_lists
        from wakeheads.sweep.recipe import read_recipe
        from wakeheads.sweep.results import short_table
        from wakeheads.sweep.run import run_sweep

        run_sweep(read_recipe(bundled("recipes") / "demo.yaml"), arguments.work_dir, demo_lists)
    print(short_table(arguments.work_dir))
    print(f"Every table, the curves and the worst errors: {arguments.work_dir / 'report.html'}")


def sweep(arguments: Arguments) -> None:
    """Run a recipe from audio to tables. Run it again to resume."""
    from wakeheads.sweep.data import corpus_lists
    from wakeheads.sweep.recipe import read_recipe
    from wakeheads.sweep.run import run_sweep

    recipe = read_recipe(arguments.recipe)
    recipe.checkpoint = arguments.checkpoint or recipe.checkpoint
    recipe.config = arguments.config or recipe.config
    recipe.dictionary = arguments.dict or recipe.dictionary
    recipe.fa_target = list(dict.fromkeys(arguments.fa_target or recipe.budgets))
    recipe.by = list(dict.fromkeys(arguments.by or recipe.fields))
    recipe.fit |= arguments.fit
    recipe.verifier |= arguments.verifier
    recipe.whisper = arguments.whisper or recipe.whisper
    from_corpus = partial(corpus_lists, corpus_dir=arguments.corpus, skip_unreadable=arguments.skip_unreadable)
    tables = run_sweep(
        recipe,
        work_dir=arguments.work_dir or Path("exp", recipe.name),
        lists=arguments.lists or from_corpus,
        options=pass_options(arguments),
        wekws=arguments.wekws,
        gpu=arguments.gpu,
        pin_memory=arguments.pin_memory,
    )
    print(tables, end="")
