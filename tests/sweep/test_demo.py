import pytest

from tests import kit
from tests.sweep.conftest import detector_counts, rows_of

CHECKPOINT = kit.ROOT / "checkpoints/demo/final.pt"


@pytest.fixture(scope="module")
def demo(cli, tmp_path_factory):
    """Its work folder, and what it printed."""
    work = tmp_path_factory.mktemp("demo")
    return work, cli("demo", work_dir=work)


def test_it_prints_one_short_table_in_which_the_backbone_errs(cli, demo):
    work, printed = demo
    assert "the speech is synthetic" in printed and len(printed.splitlines()) < 25
    assert all(5 < float(row["frr_percent"]) < 50 for row in rows_of(work) if row["name"] == "baseline")
    assert cli("demo", work_dir=work) == printed and "pools" not in cli.log


def test_its_v1_logistic_head_misses_as_many_once_exported(cli, demo, tmp_path):
    work, name = demo[0], "demo_kw0_v1_ce_full_seed1"
    cli("export", checkpoint=CHECKPOINT, heads=work / f"heads/{name}.pt", out_model=tmp_path / "head.onnx")
    clips = [clip | {"wav": work / "lists" / clip["wav"]} for clip in kit.read_rows(work / "lists/test.list")]
    [row] = (row for row in rows_of(work) if row["name"] == name)
    counts = int(row["dev_picked_misses"]), int(row["dev_picked_false_alarms"])
    assert detector_counts(tmp_path / "head.onnx", clips, "<COMPUTER>") == counts and counts[0] > 0


def test_what_it_ships_is_small():
    shipped = [*(kit.ROOT / "wakeheads/demo_corpus").iterdir(), CHECKPOINT]
    assert sum(path.stat().st_size for path in shipped) < 8_000_000
