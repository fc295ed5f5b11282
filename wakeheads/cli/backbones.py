"""Getting data and a backbone."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeheads.cli.arguments import COUNT, POSITIVE, Arguments, Parser, add_command, add_compute, add_skip_unreadable

if TYPE_CHECKING:
    from wakeheads.backbones.config import Config
    from wakeheads.training.settings import RunOptions


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "prepare", prepare)
    parser.path("corpus", "Hey Snips or Mobvoi as unpacked, or a folder for each keyword and one named `other`")
    parser.path("--out_dir", "an empty or absent folder for the lists and the dictionary", True)
    add_skip_unreadable(parser)

    parser = add_command(commands, "synth", synth)
    parser.add_argument("phrases", nargs="+", metavar="phrase", help='a wake word, such as "hey atlas"')
    parser.path("--out_dir", "an empty or absent folder (default: data/ and the first phrase)")
    parser.add_argument(
        "--voices", nargs="+", help="Piper voices by name, or folders or files of them (default: three)"
    )
    parser.path("--sentences", "a text file of sentences without the phrase (default: English ones)")
    parser.number("--takes", POSITIVE, 120, "times each phrase is spoken; near-misses and sentences scale with it")
    parser.number("--copies", POSITIVE, 8, "clips made from each take, in different voices, rooms and noise")
    parser.number("--seed", COUNT, 1, "seeds the texts, the voices and the changes")

    parser = add_command(commands, "train", train)
    parser.path("--config", "a wekws config, or the name of a bundled one (default: ds_tcn, or the checkpoint's)")
    add_training(parser)
    parser.path("--dict", "the keywords and their columns (default: dict beside the train list, or else its labels)")
    parser.number(
        "--min_duration", COUNT, 50, "when a keyword may first peak, in steps of 10 ms; not for everyday_conf"
    )


def add_training(parser: Parser) -> None:
    parser.path("--lists", "holds train.list and dev.list, in place of the next two", metavar="DIR")
    parser.add_argument("--train_data", "--train_list", type=Path, help="the train list")
    parser.add_argument("--cv_data", "--dev_list", type=Path, help="the dev list")
    parser.path("--model_dir", "gets final.pt and config.yaml; run again with the same folder to resume", True)
    add_run_options(parser)


def add_run_options(parser: Parser) -> None:
    parser.path("--checkpoint", "a trained model to fine-tune, or `encoder` for the bundled encoder")
    parser.number("--max_epoch", POSITIVE, None, "epochs, in place of the config's")
    parser.number("--seed", COUNT, 1, "seeds the start, the order and the augmentation")
    parser.path("--noise", "a list or folder of noises (default: synthetic noise, and the list's other audio)")
    parser.path("--reverb", "a list or folder of room responses (default: synthetic rooms)")
    add_compute(parser)


def training_lists(arguments: Arguments) -> list[Path]:
    from wakeheads.data.lists import find_list
    from wakeheads.errors import InputError

    given = {"train": arguments.train_data, "dev": arguments.cv_data}
    if not arguments.lists and not all(given.values()):
        raise InputError("give --lists, or both --train_data and --cv_data")
    return [path or find_list(arguments.lists, split) for split, path in given.items()]


def run_options(arguments: Arguments) -> "RunOptions":
    from dataclasses import fields

    from wakeheads.training.settings import RunOptions

    given = {field.name: getattr(arguments, field.name) for field in fields(RunOptions) if field.name in arguments}
    given["checkpoint"] = _checkpoint(arguments)
    return RunOptions(**given)


def _checkpoint(arguments: Arguments) -> Path | None:
    from wakeheads.bundled import bundled

    if arguments.checkpoint == Path("encoder") and not arguments.checkpoint.is_file():
        return bundled("checkpoints") / "encoder" / "encoder.npz"
    return arguments.checkpoint


def training_config(arguments: Arguments, kind: str, default: str, criterion: str) -> "Config":
    """The named config, or else the one that goes with the checkpoint, or else the bundled `default` of its kind."""
    from wakeheads.backbones.config import Config
    from wakeheads.bundled import find_recipe
    from wakeheads.training.fine_tuning import is_layer_file

    checkpoint = _checkpoint(arguments)
    if arguments.config:
        path = arguments.config
    elif is_layer_file(checkpoint):
        path = Path("encoder")
    elif checkpoint and checkpoint.with_name("config.yaml").is_file():
        path = checkpoint.with_name("config.yaml")
    else:
        path = Path(default)
    return Config(find_recipe(path, kind), criterion)


def _report(folder: Path, corpus: Any) -> None:
    for split, utterances in corpus.splits.items():
        hours = sum(utterance.duration for utterance in utterances) / 3600
        counts = Counter(utterance.txt for utterance in utterances)
        of_each = ", ".join(f"{counts[keyword]} {keyword}" for keyword in corpus.keywords)
        print(f"{folder / split}.list: {len(utterances)} clips, {hours:.2f} h, with {of_each}")


def prepare(arguments: Arguments) -> None:
    """Write lists and a dictionary for a corpus or for folders of recordings."""
    from wakeheads.data.corpora import read_corpus
    from wakeheads.formats.atomic import atomic_folder

    corpus = read_corpus(arguments.corpus)
    with atomic_folder(arguments.out_dir) as folder:
        corpus.measure(arguments.skip_unreadable)
        corpus.write(folder)
    print(f"keywords: {' '.join(corpus.keywords)}")
    _report(arguments.out_dir, corpus)


def synth(arguments: Arguments) -> None:
    """Make a labelled corpus for any phrase with Piper's text-to-speech voices."""
    import re

    from wakeheads.synthesis.corpus import synthesise

    folder = arguments.out_dir or Path("data", re.sub(r"\W+", "_", arguments.phrases[0].lower()))
    sizes = (arguments.takes, arguments.copies, arguments.seed)
    _report(folder, synthesise(arguments.phrases, folder, arguments.voices, arguments.sentences, *sizes))


def train(arguments: Arguments) -> None:
    """Train or fine-tune a backbone: a DS-TCN, TCN, MDTC or GRU that wekws can load too, or the encoder."""
    from wakeheads.data.keywords import Dictionary, dictionary_in, read_dictionary
    from wakeheads.data.lists import read_list
    from wakeheads.stages.train_backbone import train_backbone

    config = training_config(arguments, "backbones", default="ds_tcn", criterion="max_pooling")
    train_list, dev_list = map(read_list, training_lists(arguments))
    if arguments.dict:
        dictionary = read_dictionary(arguments.dict)
    else:
        dictionary = dictionary_in((arguments.lists or train_list.path.parent) / "dict") or Dictionary()
    options = run_options(arguments)
    print(
        train_backbone(config, train_list, dev_list, dictionary, arguments.model_dir, arguments.min_duration, options)
    )
