"""`wakeheads keyword`: typed keywords for wekws's CTC models."""

from typing import Any

from wakeheads.cli.arguments import Arguments, add_command


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "keyword", keyword)
    parser.add_argument(
        "keywords", nargs="+", metavar="text", help="a keyword in the model's tokens; NAME=TEXT also names it"
    )
    parser.path("--checkpoint", "a wekws CTC checkpoint, such as an FSMN", required=True)
    parser.path("--config", "its config (default: config.yaml beside it)")
    parser.path("--dict", "its tokens (default: dict/dict.txt or tokens.txt beside it)")
    parser.path("--out_dir", "an empty or absent folder for the backbone", required=True)


def keyword(arguments: Arguments) -> None:
    """Make a backbone for typed keywords from a wekws CTC model."""
    from wakeheads.backbones.checkpoint import Checkpoint
    from wakeheads.backbones.config import find_config
    from wakeheads.backbones.loader import type_keywords
    from wakeheads.backbones.typed_keywords import write_keyword_backbone

    weights = Checkpoint(arguments.checkpoint)
    config = find_config(arguments.config, arguments.checkpoint)
    dictionary, spelled = type_keywords(weights, config, arguments.dict, arguments.keywords)
    assert config
    weights.front_end(config)
    written = write_keyword_backbone(weights, config.path, list(spelled), arguments.out_dir)
    print(f"config {config.path}; tokens {dictionary.path}")
    for name, tokens in spelled.items():
        print(f"{name}: {' '.join(tokens)}")
    print(written)
