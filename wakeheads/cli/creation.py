"""A detector for any phrase, and the encoder that it stands on."""

from typing import Any

from wakeheads.cli.arguments import COUNT, POSITIVE, RATE, Arguments, Parser, add_command, add_workers, ranged
from wakeheads.constants import DEFAULT_WHISPER


def create(arguments: Arguments) -> None:
    """Make a detector for any phrase, from its text, from a few recordings, or both."""
    from wakeheads.creation.create import create

    forecasts = create(
        arguments.phrases,
        arguments.out_model,
        recordings=arguments.recordings,
        background=arguments.background,
        fa_target=arguments.fa_target,
        verifier=not arguments.no_verifier,
        synthesis=not arguments.no_synthesis,
        voices=arguments.voices,
        whisper=arguments.whisper,
        encoder=arguments.encoder,
        out_checkpoint=arguments.out_checkpoint,
        seed=arguments.seed,
        workers=arguments.num_workers,
    )
    print(*forecasts, f"Wrote {arguments.out_model}.", sep="\n")


def adapt(arguments: Arguments) -> None:
    """Teach a detector from `create` its own mistakes. The old file is kept."""
    from wakeheads.creation.adapt import adapt

    changes = adapt(
        arguments.model,
        arguments.out_model,
        false_wakes=arguments.false_wakes,
        missed=arguments.missed,
        keyword=arguments.keyword,
        encoder=arguments.encoder,
        workers=arguments.num_workers,
    )
    print(*changes, f"Wrote {arguments.out_model}.", sep="\n")


def distil(arguments: Arguments) -> None:
    """Train the always-on encoder to imitate Whisper's, and compute its background. It resumes if run again."""
    from wakeheads.creation.distil import distil, plan_of
    from wakeheads.data.lists import read_list
    from wakeheads.heads.verifier.whisper import Whisper

    distil(
        speech=read_list(arguments.train_data),
        background=read_list(arguments.background_data),
        noise=arguments.noise,
        whisper=Whisper(arguments.whisper),
        folder=arguments.model_dir,
        plan=plan_of(arguments.max_epoch, arguments.seed),
        gpu=arguments.gpu,
        workers=arguments.num_workers,
    )
    print(arguments.model_dir)


def _add_shared(parser: Parser) -> None:
    parser.add_argument("--whisper", default=DEFAULT_WHISPER, metavar="NAME", help="a Hugging Face name, or a folder")
    parser.number("--seed", COUNT, 1, "seed of every random choice")
    add_workers(parser)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "create", create)
    parser.add_argument("phrases", nargs="+", metavar="PHRASE", help='what should wake it, such as "hey atlas"')
    parser.output("--out_model", "the detector to write, a .onnx file", required=True)
    parser.path("--recordings", "takes of the phrase; of several, a subfolder for each", metavar="DIR")
    parser.path("--background", "audio of your own that must not wake it", metavar="DIR")
    parser.number("--fa_target", RATE, 1.0, "false alarms an hour, for each phrase")
    parser.switch("--no_verifier", "leave Whisper out, for the smallest devices; it misses more")
    parser.switch("--no_synthesis", "learn from the recordings alone, as for a language that the voices lack")
    parser.add_argument("--voices", nargs="+", help="Piper voices: names, .onnx files or folders (default: English)")
    parser.path("--encoder", "a folder that `distil` wrote (default: the bundled one)", metavar="DIR")
    parser.output("--out_checkpoint", "also write the encoder as a backbone for these phrases, a .npz file")
    _add_shared(parser)

    parser = add_command(commands, "adapt", adapt)
    parser.path("--model", "the detector, as `create` or `adapt` wrote it", required=True)
    parser.output("--out_model", "the new detector to write", required=True)
    parser.path("--false_wakes", "clips that woke it and should not have", metavar="DIR")
    parser.path("--missed", "clips of the phrase that did not wake it, one saying in each", metavar="DIR")
    parser.add_argument("--keyword", help="which phrase was missed, if the detector has several")
    parser.path("--encoder", "the folder that was given to `create`, if any", metavar="DIR")
    add_workers(parser)

    parser = add_command(commands, "distil", distil, "distill")
    parser.path("--train_data", "a list of speech; its labels are not read", required=True)
    parser.path("--background_data", "a list of sound for `create` to train against, about six hours", required=True)
    parser.path("--model_dir", "the folder to work in, which `create --encoder` takes", required=True)
    parser.path("--noise", "a list or folder of noises, to mix in beside made-up ones")
    parser.number("--max_epoch", POSITIVE, 20, "passes over the speech")
    parser.number("--gpu", ranged(int, -1), -1, "GPU number, or -1 for the CPU")
    _add_shared(parser)
