"""Exporting a detector and running it live."""

import io
import json
import sys
from pathlib import Path
from typing import Any, cast

from wakeheads.cli.arguments import SHARE, Arguments, add_checkpoint, add_command, ranged
from wakeheads.errors import InputError, needs_extra


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "export", export)
    add_checkpoint(parser)
    parser.path("--heads", "head files, or globs", True, nargs="+")
    parser.path("--out_model", "the .onnx file to write", True)
    parser.add_argument("--keyword", nargs="+", default=(), help="for heads of the paper's release, which record none")
    parser.add_argument("--threshold", nargs="+", type=SHARE, default=(), help="in place of those picked on dev")
    parser.number("--pre_thresh", SHARE, None, "the gate (default: 0.1, or a fitted head's own)")

    listening, serving = add_command(commands, "listen", listen), add_command(commands, "serve", serve)
    for parser in (listening, serving):
        parser.path("--model", "an exported detector (default: the bundled one, for computer and jarvis)")
        parser.number("--threshold", SHARE, None, "in place of every head's own")
    listening.path(
        "audio", "a file, or - for raw 16-bit mono PCM on standard input (default: the microphone)", nargs="?"
    )
    listening.number("--rate", ranged(int, 4000, 384_000), 16_000, "the raw PCM's sample rate")
    listening.add_argument("--device", help="the microphone's number, or part of its name")
    listening.switch("--json", "print a JSON object a line")
    serving.add_argument("--uri", default="tcp://127.0.0.1:10400", help="where to listen; the protocol has no login")


def export(arguments: Arguments) -> None:
    """Write one file with the backbone, the heads, their gates and thresholds, and the front end."""
    from wakeheads.backbones.loader import load_backbone
    from wakeheads.formats.atomic import refuse_to_overwrite
    from wakeheads.stages import export as stage
    from wakeheads.stages.jobs import expand

    heads = [head for pattern in arguments.heads for head in expand(pattern, "--heads")]
    refuse_to_overwrite(arguments.out_model, arguments.checkpoint, *heads)
    backbone = load_backbone(arguments.checkpoint, arguments.config, arguments.dict)
    for head in stage.export(
        backbone, heads, arguments.out_model, arguments.keyword, arguments.threshold, arguments.pre_thresh
    ):
        print(
            f"{arguments.out_model}: {head.keyword} by {head.name}, gate {head.gate:g}, threshold {head.threshold:.6f}"
        )


def listen(arguments: Arguments) -> None:
    """Print the detections in a file, in raw PCM on standard input, or from the microphone."""
    from wakeheads.data.audio import BadAudio, Source, read_blocks
    from wakeheads.stream import sources
    from wakeheads.stream.detector import Detection, Detector

    def show(detections: list[Detection]) -> None:
        for found in detections:
            print(
                json.dumps(found._asdict())
                if arguments.json
                else f"{found.time:.2f} {found.keyword} {found.score:.6f}",
                flush=True,
            )

    detector = Detector(arguments.model, arguments.threshold)
    if arguments.audio == Path("-"):
        chunks = sources.from_pipe(cast(io.BufferedIOBase, sys.stdin.buffer), arguments.rate, detector.sample_rate)
    elif arguments.audio:
        chunks = read_blocks(Source(str(arguments.audio)), detector.sample_rate)
    else:
        chunks = sources.from_microphone(arguments.device, detector.sample_rate)
    try:
        for chunk in chunks:
            show(detector.process(chunk))
    except BadAudio as reason:
        raise InputError(f"{arguments.audio}: {reason}; name a WAV, FLAC, Ogg or MP3 file") from None
    show(detector.flush())


def serve(arguments: Arguments) -> None:
    """Offer a detector to Home Assistant over the Wyoming protocol."""
    from wakeheads.stream.detector import Detector

    with needs_extra("serve"):
        from wakeheads.stream import server
    server.serve(Detector(arguments.model, arguments.threshold), arguments.uri)
