import pytest

from tests import kit


@pytest.fixture
def diff(cli, tmp_path):
    def run(a, b, **flags):
        (tmp_path / "a").write_text(a)
        (tmp_path / "b").write_text(b)
        return cli.status("diff", tmp_path / "a", tmp_path / "b", **flags), cli.out + cli.err

    return run


def test_scores_in_any_order(diff):
    a = "x <K> 0 0.5 0\ny <K> 0.25 0.3\nx <L> 1\n"
    assert diff(a, "y k 0.250100 0.3\nx k 0.000000 0.5 0\n")[0] == 0
    status, out = diff(a, "y <K> 0.25 0.302\nx <K> 0 0.501 0\n")
    assert status == 1 and "0.002000 at key y, keyword <K>, frame 1" in out and "one file only: <L>" in out
    assert diff(a, "y <K> 0.25 0.302\nx <K> 0 0.501 0\n", tolerance=0.002)[0] == 0


@pytest.mark.parametrize(
    ("other", "status", "said"),
    [
        ("x <K> 0\n", 1, "only in"),
        ("x <K> 0\ny <K> 0 0\n", 1, "differ in length"),
        ("x <M> 0\n", 2, "share no keyword"),
        ("", 2, "none"),
    ],
)
def test_files_that_do_not_pair_up_fail(diff, other, status, said):
    for pair in (("x <K> 0\ny <K> 0\n", other), (other, "x <K> 0\ny <K> 0\n")):
        found, out = diff(*pair)
        assert found == status and said in out


def test_stats(diff):
    a = "0.000000 9.000000 0.000000\n0.500000 1.000000 0.250000\n"
    assert diff(a, "".join(reversed(a.splitlines(True))))[0] == 0
    status, out = diff(a, a.replace("0.25", "0.75"))
    assert status == 1 and "threshold 0.500000, FRR" in out
    assert diff(a, "x <K> 0\n")[0] == 2


@pytest.mark.parametrize("save", kit.SAVED_AS.values(), ids=kit.SAVED_AS)
def test_clean_lists_are_cumulative_and_keep_lines(cli, tmp_path, save):
    lines = [f'{{"key":"k{i}",  "extra": "你好", "txt": -1}}\n' for i in range(6)]
    (tmp_path / "list").write_bytes(save("".join(lines)))
    for level, keys in {"bad": "k1\nk2\n", "ultra": "k4\n", "vh": "k0\n"}.items():
        (tmp_path / f"removed_{level}.txt").write_bytes(save(keys))
    flags = {"test_list": tmp_path / "list", "keys_dir": tmp_path}
    cli("clean-lists", **flags, out_dir=tmp_path / "out")
    kept = {"nobad": [0, 3, 4, 5], "nobad_noultra": [0, 3, 5], "nobad_noultra_novh": [3, 5]}
    assert kit.contents(tmp_path / "out") == {
        f"mobvoi_test_{name}.list": "".join(lines[i] for i in own).encode() for name, own in kept.items()
    }
    (tmp_path / "removed_vh.txt").write_text("k0\nk9\n")
    assert "removed_vh.txt:2: k9 is not in" in cli.refuses("clean-lists", **flags, out_dir=tmp_path / "none")
    assert not (tmp_path / "none").exists()
