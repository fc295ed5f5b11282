import shutil

from tests import kit


def test_every_run_names_its_config_and_dictionary_and_refuses_two_that_disagree(
    cli, checkpoint, lists, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    flags = {"checkpoint": checkpoint, "test_data": lists / "dev.list", "keyword": "hey snips"}
    cli("extract", **flags, output_dir="a")
    assert f"config {checkpoint.parent / 'config.yaml'}; dictionary {checkpoint.parent / 'dict/dict.txt'}" in cli.log
    (tmp_path / "dict").mkdir()
    (tmp_path / "dict/dict.txt").write_text("<HEY_SNIPS> 1\n<OTHER_WORD> 0\n")
    assert "--dict" in cli.refuses("extract", **flags, output_dir="b")


def test_no_stage_writes_over_its_backbone_or_what_describes_it(cli, checkpoint, pools, lists, head, tmp_path):
    model = shutil.copytree(checkpoint.parent, tmp_path / "m")
    before, flags = kit.contents(model), {"checkpoint": model / "model.pt"}
    assert "trained backbone" in cli.refuses("train-head", **pools, out_model=model / "model.pt", epochs=1)
    for name in ("model.pt", "config.yaml", "dict/dict.txt"):
        assert name in cli.refuses("export", **flags, heads=head, out_model=model / name)
        assert name in cli.refuses(
            "fit",
            **flags,
            train_list=lists / "train.list",
            dev_list=lists / "dev.list",
            keyword="hey snips",
            out_model=model / name,
        )
        jobs = kit.write_jobs(tmp_path / "jobs", baseline_out=str(model / name))
        assert name in cli.refuses("score", **flags, test_data=lists / "dev.list", jobs=jobs)
    assert kit.contents(model) == before
