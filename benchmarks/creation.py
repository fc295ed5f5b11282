"""`create` and `synth` as whole commands, with their models already fetched."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import THIS_CHECKOUT, Row, run_checkout

PHRASE = "hey atlas"


def rows(lists: Path, folder: Path, beside: Path | None = None) -> Iterator[Row]:
    create = run_checkout(THIS_CHECKOUT, "create", PHRASE, "--out_model", folder / "atlas.onnx")
    synth = run_checkout(THIS_CHECKOUT, "synth", PHRASE, "--out_dir", folder / "ours")
    yield Row("create, one phrase", "synth alone", create, synth, "")
    if beside:
        theirs = run_checkout(beside, "synth", PHRASE, "--out_dir", folder / "theirs")
        yield Row("synth, default settings", f"the checkout {beside.name}", synth, theirs, "")
