import numpy as np
import pytest

from wakeheads.errors import InputError
from wakeheads.formats import scores as score_files
from wakeheads.formats.score_lines import LineFormatter
from wakeheads.formats.scores import read_scores, to_millionths


def parsed(path):
    return [
        (key, lines.keywords[i], lines.dense(i).tolist())
        for lines in read_scores(path)
        for i, key in enumerate(lines.keys)
    ]


@pytest.mark.parametrize("seed", range(25))
def test_round_trip_and_agreement_with_python_formatting(seed, tmp_path, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr("wakeheads.formats.text.BLOCK_CHARACTERS", int(random.choice([1, 50, 10**6])))
    counts, keys = random.choice([0, 1, 2, 5, 40], 8), [f"键{i}" for i in range(8)]
    values = random.random(counts.sum()).astype(np.float32) ** random.choice([1, 40], counts.sum()).astype(np.float32)
    values[random.random(len(values)) < 0.2] = random.choice([1, 0.5**7, 0.9999995])  # 0.5**7 ends on a tie.
    positions = np.flatnonzero(random.random(len(values)) < random.random())
    gated = np.zeros_like(values)
    gated[positions] = values[positions]
    lines = LineFormatter(keys, "<K>", counts)
    written = [
        (lines.dense(to_millionths(values)), values, "0.000000"),
        (lines.sparse(positions, to_millionths(values[positions])), gated, "0"),
    ]
    for data, scores, zero in written:
        texts = [
            [f"{x:.6f}".replace("0.000000", zero) for x in own] or ["0"]
            for own in np.split(scores, np.cumsum(counts)[:-1])
        ]
        assert data.tobytes().decode() == "".join(
            f"{key} <K> {' '.join(own)}\n" for key, own in zip(keys, texts, strict=True)
        )
        (tmp_path / "s").write_bytes(data.tobytes())
        assert parsed(tmp_path / "s") == [
            (key, "<K>", [round(float(x) * 1e6) for x in own]) for key, own in zip(keys, texts, strict=True)
        ]


@pytest.mark.parametrize(
    ("token", "millionths"),
    [
        ("1", 10**6),
        ("1.", 10**6),
        (".5", 500_000),
        ("+0.25", 250_000),
        ("-0.000000", 0),
        ("1e-05", 10),
        ("2.5E-1", 250_000),
        ("0.12345678", 123_457),
        ("1e-999", 0),
        ("0e400", 0),
        ("0.123456" + "0" * 330, 123_456),
    ],
)
def test_other_spellings_of_a_score(token, millionths, tmp_path):
    (tmp_path / "s").write_text(f"a\t0  0 0 0 {token}\t0 0 0 0 {token}\n")
    assert parsed(tmp_path / "s") == [("a", "0", [0, 0, 0, millionths, 0, 0, 0, 0, millionths])]


@pytest.mark.parametrize(
    "token", ["nan", "inf", "-0.5", "1.000001", "0,5", ".", "e5", "1e", "0x1", "0.5.1", "0.12345:", "0.5\0", "9" * 400]
)
def test_what_is_not_a_score_is_refused_with_its_line(token, tmp_path):
    (tmp_path / "s").write_text(f"a K 0\n\nb K 0 0 0 {token} 0\n")
    with pytest.raises(InputError, match=r"s:3: .* is not a score"):
        parsed(tmp_path / "s")


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("wakeheads.formats.text.BLOCK_CHARACTERS", 10)
    monkeypatch.setattr(score_files, "MAX_LINE_CHARACTERS", 100)
    (tmp_path / "s").write_text("a K 0\nb K" + " 0" * 100 + "\n")
    with pytest.raises(InputError, match="s:2: the line is over"):
        parsed(tmp_path / "s")


@pytest.mark.parametrize("bare_zeros", [0, 0.6])
def test_a_damaged_line_reads_as_float_reads_it_or_is_refused(bare_zeros, tmp_path):
    """The whole-block paths must never take a line that merely has the right counts of each character."""
    random, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        tokens = ["0" if random.random() < bare_zeros else f"{x:.6f}" for x in random.choice([0, 1, 0.120034], 4)]
        text = list(" ".join(tokens))
        for _ in range(random.integers(1, 3)):
            a, b = random.integers(len(text), size=2)
            text[a], text[b] = text[b], random.choice([text[a], text[a], text[a], *"0 .1:", ""])
        (tmp_path / "s").write_text(f"a K {''.join(text)}\n")
        try:
            expected = [round(float(token) * 1e6) for token in "".join(text).split()]
        except ValueError:
            expected = [np.inf]
        if max(expected) <= 10**6:
            assert parsed(tmp_path / "s") == [("a", "K", expected)]
        else:
            refused += 1
            with pytest.raises(InputError, match="is not a score"):
                parsed(tmp_path / "s")
    assert 100 < refused < 1400
