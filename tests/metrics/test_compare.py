import re

import numpy as np
import pytest

from tests import kit


def cells(output):
    """The rows of all tables, by their first cell; where two have the same, the last."""
    rows = ([cell.strip() for cell in line.strip("|").split(" | ")] for line in output.splitlines() if line[:1] == "|")
    return {first: rest for first, *rest in rows}


@pytest.fixture
def case(tmp_path):
    """Forty keyword clips and forty negatives of 1.6 s. `write` takes each clip's peak, or its frames' scores."""
    rows = [
        {"key": f"u{i}", "txt": "<WAKE>" if i < 40 else "<FILLER>", "duration": 1.6, "room": ["near", "far"][i % 2]}
        for i in range(80)
    ]
    kit.write_rows(tmp_path / "data.list", rows)

    def write(name, peaks, frames=160):
        lines = (np.append(peak, np.zeros(frames))[:frames] for peak in peaks)
        text = "".join(f"u{i} <WAKE> {' '.join(f'{x:.6f}' for x in line)}\n" for i, line in enumerate(lines))
        (tmp_path / name).write_text(text)
        return tmp_path / name

    write.flags = {"test_data": tmp_path / "data.list", "keyword": "wake", "fa_target": 10.5 / (64 / 3600)}
    return write


def missing(count):
    return [0.0] * count + [0.9] * (40 - count) + [0.0] * 40


def test_compare_is_at_the_tight_point(cli, case):
    path = case("a.score", [*np.linspace(0.9, 0.99, 40), 0.99, *[0] * 39])
    assert cells(cli("compare", path, **case.flags))[path.as_posix()][:2] == ["0/40", "0.00"]
    assert cli("evaluate", score_file=path, **case.flags).endswith("FRR 39/40 = 97.5000%\n")


def test_seeds_share_a_row(cli, case):
    paths = [case("base.score", missing(9)), case("v3_seed1.score", missing(1)), case("v3_seed12.score", missing(3))]
    _, _, baseline, (name, seeds) = cells(cli("compare", *paths, **case.flags)).items()
    assert baseline[1][0] == "9/40" and name.endswith(r"v3_seed\*.score (2 seeds)")
    assert seeds[:2] == ["2.0 ± 1.4 of 40", "5.00"] and seeds[3] == f"{2 / 2**8:.2g}"
    assert len(cells(cli("compare", *paths, **case.flags, each_seed=True))) == 2 + 3
    assert len(cells(cli("compare", *paths[1:], **case.flags))) == 2 + 2
    assert "named twice" in cli.refuses("compare", *paths, paths[1], **case.flags)


def test_each_file_has_its_frame_rate_and_the_same_time_of_silence(cli, case):
    """Three negatives at 0.6 throughout give twelve alarms, which is over the budget, at any frame rate."""
    peaks = [0.5] * 5 + [0.9] * 35 + [[0.6] * 160] * 3 + [0] * 37
    paths = [case("ours.score", peaks), case("theirs.score", peaks, frames=19)]
    for jump in ({}, {"window_shift": 50}):
        rows = cells(cli("compare", *paths, "--frame_shift", 10, 80, **case.flags, **jump))
        assert [rows[path.as_posix()][0] for path in paths] == ["5/40", "5/40"]
    assert "--frame_shift" in cli.refuses("compare", *paths, **case.flags)
    assert "each of the 2" in cli.refuses("compare", *paths, "--frame_shift", 10, 80, 10, **case.flags)
    for jump, alarms in (({}, 12), ({"window_shift": 50}, 3)):  # A given number is in the file's frames, as in wekws.
        output = cli("evaluate", score_file=paths[1], frame_shift=80, threshold=0.6, **case.flags, **jump)
        assert f"given: threshold 0.600000  FA {alarms}/" in output


def test_groups_share_one_threshold(cli, case):
    """Alone, the near clips would have a threshold of 0.000001 and no miss."""
    path = case("a.score", [0.3, 0.3, 0.3, *[0.9] * 37, *[0, 0.4] * 19, 0, 0.95])
    rows = cells(cli("evaluate", score_file=path, by="room", **case.flags))
    assert rows["near"][:3] == ["20", "2", "10.00"] and rows["near"][4] == "0"
    assert rows["far"][:3] == ["20", "1", "5.00"] and rows["far"][4] == "1"
    assert cli.out.splitlines()[-1].startswith("threshold 0.950000")
    rows = cells(cli("evaluate", score_file=path, by="room", threshold=0.2, **case.flags))
    assert (rows["near"][1], rows["far"][4]) == ("0", "20")

    _, misses, alarms = re.split(
        "Misses by|False alarms by", cli("compare", path, case("b", missing(1)), by="room", **case.flags)
    )
    assert cells(misses)["room"] == ["Positives", "a.score", "b"]
    assert cells(misses)["near"] == ["20", "2", "1"] and cells(alarms)["far"] == ["0.01", "1", "0"]
    assert "no row has the field `rom`" in cli.refuses("evaluate", score_file=path, by="rom", **case.flags)


def test_many_groups_are_listed_worst_first(cli, case):
    rows = cells(cli("evaluate", score_file=case("a", [0.9, 0.9, 0, *missing(0)[3:]]), by="key", **case.flags))
    assert list(rows)[2:] == ["u2", "79 without errors"] and rows["79 without errors"][0] == "39"


def test_a_dev_threshold_rejects_though_no_dev_negative_scored(cli, case):
    dev, test = case("dev.score", missing(0)), case("test.score", [*[0.9999] * 40, *np.linspace(0.01, 0.45, 40)])
    flags = case.flags | {"fa_target": 20, "dev_data": case.flags["test_data"], "dev_scores": dev}
    assert cells(cli("compare", test, **flags))[test.as_posix()][4:6] == ["0.00", "0.00"]
    assert "on dev, too few negative hours" in cli.out
