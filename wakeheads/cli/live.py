"""Exporting a detector and running it live."""

import io
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from wakeheads.cli.arguments import RATE, SHARE, Arguments, Parser, add_checkpoint, add_command, check_outputs, ranged
from wakeheads.cli.pipeline import add_python
from wakeheads.errors import InputError, needs_extra, some_of

if TYPE_CHECKING:
    import numpy as np

    from wakeheads.stream.detector import Detector
    from wakeheads.stream.listener import Wake
    from wakeheads.stream.saved_audio import SaveFolder

STANDARD_INPUT = Path("-")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "export", export)
    add_checkpoint(parser)
    parser.path("--heads", "head files, or globs", nargs="+", default=())
    parser.output("--out_model", "the .onnx file to write", True)
    parser.add_argument("--keyword", nargs="+", default=(), help="for heads of the paper's release, which record none")
    parser.add_argument("--threshold", nargs="+", type=SHARE, default=(), help="scores, in place of the heads' own")
    parser.number("--pre_thresh", SHARE, None, "the gate, in place of the heads' own")
    add_python(parser)
    parser.add_argument(
        "--format",
        choices=("detector", "wekws"),
        default="detector",
        help="wekws writes the backbone alone, for wekws's C++ runtimes",
    )

    parser = add_command(commands, "listen", listen)
    parser.path("audio", "audio files, or - for standard input (default: the microphone)", nargs="*")
    add_detector(parser)
    _add_saving(parser)
    parser.number("--rate", ranged(int, 4000, 384_000), 16_000, "the sample rate of raw 16-bit PCM on standard input")
    parser.number("--channels", ranged(int, 1, 32), None, "of raw PCM (default: 1), or the microphone (default: all)")
    parser.add_argument("--device", help="the microphone's number, or part of its name")
    parser.switch("--json", "print a JSON object a line")

    parser = add_command(commands, "serve", serve)
    add_detector(parser)
    _add_saving(parser)
    parser.add_argument(
        "--uri", default="tcp://127.0.0.1:10400", help="tcp://HOST:PORT or unix://PATH; the protocol has no login"
    )
    parser.switch("--zeroconf", "announce the server on the local network, so that Home Assistant finds it")


def add_detector(parser: Parser) -> None:
    parser.path("--model", "a detector file; repeat it for more (default: the bundled one)", action="append")
    parser.add_argument(
        "--sensitivity",
        action="append",
        type=_keyword_and_rate,
        metavar="[KEYWORD=]N",
        help="false alarms an hour to allow each keyword, or the named one; repeat it for more",
    )
    parser.number("--threshold", SHARE, None, "a score, in place of every head's own")


def _add_saving(parser: Parser) -> None:
    parser.path("--save_dir", "keep the audio of wakes and near-wakes here (default: keep none)")
    parser.number("--save_megabytes", ranged(float, 1, 1e5), 200, "past this, the oldest clips are deleted")


def _keyword_and_rate(text: str) -> tuple[str, float]:
    keyword, _, rate = text.rpartition("=")
    return keyword, RATE(rate)


def detector_of(arguments: Arguments) -> "Detector":
    from wakeheads.data.keywords import canonical
    from wakeheads.stream.detector import Detector

    rates: dict[str, float] = {}
    for keyword, rate in arguments.sensitivity or ():
        if rates.setdefault(keyword and str(canonical(keyword)), rate) != rate:
            raise InputError(f"--sensitivity is given twice for {keyword or 'all keywords'}; give it once")
    if rates and arguments.threshold is not None:
        raise InputError("--threshold and --sensitivity each replace the other; give one of them")
    detector = Detector(arguments.model, arguments.threshold)
    if "" in rates:
        detector.set_sensitivity(rates.pop(""))
    detector.set_sensitivity(rates)
    return detector


def _folder_of(arguments: Arguments) -> "SaveFolder | None":
    from wakeheads.stream.saved_audio import SaveFolder

    return SaveFolder(arguments.save_dir, arguments.save_megabytes) if arguments.save_dir else None


def export(arguments: Arguments) -> None:
    """Write a backbone and its heads as one ONNX file, which is the whole detector."""
    from wakeheads.backbones.loader import load_backbone
    from wakeheads.formats.atomic import write_file
    from wakeheads.heads import extended
    from wakeheads.metrics import to_scores
    from wakeheads.stages import export as stage
    from wakeheads.stages.jobs import expand

    about_heads = arguments.heads or arguments.keyword or arguments.threshold or arguments.pre_thresh is not None
    if arguments.format == "wekws" and about_heads:
        raise InputError("wekws's runtimes take the backbone alone; leave out --heads and their options")
    if arguments.format == "detector" and not arguments.heads:
        raise InputError("a detector needs a head for each keyword; name them with --heads")
    heads = [head for pattern in arguments.heads for head in expand(pattern, "--heads")]
    backbone = load_backbone(arguments.checkpoint, arguments.config, arguments.dict)
    check_outputs(arguments, *backbone.files, *heads)
    if arguments.format == "wekws":
        from wakeheads.backbones.runtime_graph import format_runtime_model, runtime_note

        write_file(arguments.out_model, format_runtime_model(backbone))
        print(f"{arguments.out_model}: {runtime_note(backbone)}")
        return
    with extended(arguments.python):
        file = stage.export(
            backbone, heads, arguments.out_model, arguments.keyword, arguments.threshold, arguments.pre_thresh
        )
    for head in file.heads:
        decision = f"gate {head.proposer.gate:g}, threshold {to_scores(head.threshold):.6f}"
        print(f"{arguments.out_model}: {head.keyword} by {head.name}, {decision} (logit {head.threshold:.6g})")


def listen(arguments: Arguments) -> None:
    """Print the detections in audio files, on standard input, or from the microphone."""
    from wakeheads.data.bad_audio import BadAudio
    from wakeheads.stream.listener import Listener

    detector, folder, problems = detector_of(arguments), _folder_of(arguments), []
    for path in arguments.audio or [None]:
        name = path if len(arguments.audio) > 1 else None
        listener = Listener(detector, folder)
        try:
            for block in _blocks(arguments, path, detector.sample_rate):
                _show(listener.hear(block), name, arguments.json)
            _show(listener.finish(), name, arguments.json)
        except BadAudio as reason:
            problems.append(f"{'standard input' if path == STANDARD_INPUT else path} ({reason})")
        finally:
            listener.close()
    if problems:
        raise InputError(f"cannot listen to {some_of(problems, '; ')}; name audio files that play to their end")


def _blocks(arguments: Arguments, path: Path | None, rate: int) -> Iterator["np.ndarray"]:
    from wakeheads.data.audio import Source
    from wakeheads.stream import sources

    if path is None:
        return sources.from_microphone(arguments.device, arguments.channels, rate)
    if path == STANDARD_INPUT:
        raw = sources.PcmFormat(arguments.rate, width=2, channels=arguments.channels or 1)
        return sources.from_pipe(cast(io.BufferedIOBase, sys.stdin.buffer), raw, rate)
    return sources.from_file(Source(str(path)), rate)


def _show(wakes: Iterable["Wake"], file: Path | None, as_json: bool) -> None:
    for found, _ in wakes:
        if as_json:
            print(json.dumps(found._asdict() | ({"file": str(file)} if file else {})), flush=True)
        else:
            print(f"{found.time:.2f} {found.keyword} {found.score:.6f}", *([file] if file else []), flush=True)


def serve(arguments: Arguments) -> None:
    """Offer detectors to Home Assistant over the Wyoming protocol."""
    with needs_extra("serve"):
        from wakeheads.stream import server
    server.serve(detector_of(arguments), arguments.uri, _folder_of(arguments), arguments.zeroconf)
