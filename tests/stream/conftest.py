import pytest
import soundfile

from tests import kit
from tests.stream import standins
from wakeheads import Detector


@pytest.fixture(scope="session")
def demo(cli, tmp_path_factory):
    """The demo's DS-TCN and its two heads, as a detector file."""
    folder, path = kit.ROOT / "checkpoints/demo", tmp_path_factory.mktemp("demo") / "demo.onnx"
    heads = [folder / "computer.pt", folder / "jarvis.pt"]
    cli("export", "--heads", *heads, checkpoint=folder / "final.pt", out_model=path)
    return path


@pytest.fixture(scope="session")
def speech(demo):
    """Half a minute of the demo corpus's keywords, and what `demo` hears in it."""
    corpus = kit.ROOT / "wakeheads/demo_corpus"
    row = next(row for row in kit.read_rows(corpus / "dev.list") if row["txt"] == "<COMPUTER>")
    samples, _ = soundfile.read(corpus / row["wav"], 30 * 16_000, int(row["start"] * 16_000), dtype="int16")
    expected = standins.in_chunks(Detector(demo), samples, len(samples))
    assert len(expected) > 8 and {hit.keyword for hit in expected} == {"<COMPUTER>"}
    return samples, expected
