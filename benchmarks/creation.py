"""`create` and `synth` as whole commands, with their models already fetched."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import THIS_CHECKOUT, Bench, Row, Timing, run_checkout

PHRASE = "hey atlas"
DEFAULT_TAKES = 120


def rows(bench: Bench) -> Iterator[Row]:
    def synth(checkout: Path, folder: str) -> Timing:
        takes = bench.scaled(DEFAULT_TAKES, least=3)
        return run_checkout(checkout, "synth", PHRASE, "--takes", takes, "--out_dir", bench.folder / folder)

    create = run_checkout(THIS_CHECKOUT, "create", PHRASE, "--out_model", bench.kept / "one keyword.onnx")
    yield Row("create, one phrase", "", create, None)
    ours, theirs = synth(THIS_CHECKOUT, "ours"), synth(bench.beside, "theirs") if bench.beside else None
    yield Row("synth", f"the checkout {bench.beside.name}" if bench.beside else "", ours, theirs)
