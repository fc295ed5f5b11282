import pytest
import soundfile

from tests import kit
from tests.stream import standins
from wakeheads import Detector


@pytest.fixture(scope="session")
def speech():
    """Half a minute of the demo's keywords, and what the bundled detector hears in it."""
    corpus = kit.ROOT / "wakeheads/demo_corpus"
    row = next(row for row in kit.read_rows(corpus / "test.list") if row["txt"] == "<COMPUTER>")
    samples, _ = soundfile.read(corpus / row["wav"], 30 * 16_000, int(row["start"] * 16_000), dtype="int16")
    expected = standins.in_chunks(Detector(), samples, len(samples))
    assert len(expected) > 8 and {hit.keyword for hit in expected} == {"<COMPUTER>"}
    return samples, expected
