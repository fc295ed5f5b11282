"""Each gets one line that names the file and the cause, and leaves no output."""

import io
import json
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

from tests import kit


@pytest.fixture
def commands(checkpoint, lists, tmp_path):
    """Each command that decodes a list's audio, given that list. All write under tmp_path / "out"."""

    def with_list(data):
        out = tmp_path / "out"
        for split in ("train", "dev", "test"):
            (tmp_path / "lists").mkdir(exist_ok=True)
            shutil.copy(data if split == "train" else lists / f"{split}.list", tmp_path / "lists" / f"{split}.list")
        recipe = kit.write_recipe(tmp_path / "recipe.yaml", checkpoint, report=False)
        jobs = kit.write_jobs(tmp_path / "jobs", baseline_out=str(out / "baseline.score"))
        both = {"train_list": data, "dev_list": lists / "dev.list"}
        return {
            "extract": (["extract"], {"checkpoint": checkpoint, "test_data": data, "output_dir": out / "pool"}),
            "score": (["score"], {"checkpoint": checkpoint, "test_data": data, "jobs": jobs}),
            "sweep": (["sweep", recipe], {"lists": tmp_path / "lists", "work_dir": tmp_path / "work"}),
            "train": (
                ["train"],
                {**both, "config": checkpoint.with_name("config.yaml"), "model_dir": out / "m", "max_epoch": 1},
            ),
            "fit": (["fit"], {**both, "checkpoint": checkpoint, "keyword": "hey snips", "out_model": out / "fit.pt"}),
        }

    return with_list


COMMANDS = ["extract", "score", "sweep", "train", "fit"]


def bad_rows(folder):
    samples, rows = kit.sound(np.random.default_rng(0), 3), []
    for name in (
        "cut.wav",
        "cut_flac.flac",
        "cut_ogg.ogg",
        "cut_mp3.mp3",
        "header.wav",
        "text.wav",
        "empty.wav",
        "missing.wav",
    ):
        rows.append(kit.clip_row(path := folder / name, samples, "<HEY_SNIPS>") | {"duration": None})
        whole = path.read_bytes()
        path.write_bytes(
            {"header": whole[:44], "text": b"not audio" * 20, "empty": b""}.get(path.stem, whole[: len(whole) * 3 // 4])
        )
    (folder / "missing.wav").unlink()
    rows.append(kit.clip_row(folder / "nan.wav", np.full(8000, np.nan), subtype="FLOAT"))
    rows.append(kit.clip_row(folder / "scaled.wav", samples * 32768, subtype="FLOAT"))
    rows.append(kit.clip_row(folder / "past_end.wav", samples) | {"start": 2, "end": 5})
    rows.append(kit.clip_row(folder / "milliseconds.wav", samples) | {"duration": 3000})
    return rows


@pytest.mark.parametrize("command", COMMANDS)
def test_bad_audio_is_named_together_or_skipped_aloud(cli, commands, lists, tmp_path, command):
    bad = bad_rows(tmp_path)
    words, flags = commands(kit.write_rows(tmp_path / "list", bad[:4] + kit.read_rows(lists / "train.list") + bad[4:]))[
        command
    ]
    message = cli.refuses(*words, **flags)
    assert "12 audio file(s)" in message and "list:60: " in message and all(row["wav"] in message for row in bad)
    assert not kit.contents(tmp_path / "out")
    assert set(kit.contents(tmp_path, "work/*/*")) <= {"work/steps/audio_digests"}  # A cache, and no result.
    cli(*words, **flags, skip_unreadable=True)
    assert all(row["wav"] in cli.log for row in bad)


def test_only_the_first_twenty_bad_files_are_named(cli, commands, tmp_path):
    rows = [{"key": f"k{i}", "wav": f"gone{i}.wav"} for i in range(700)]
    words, flags = commands(kit.write_rows(tmp_path / "list", rows))["score"]
    message = cli.refuses(*words, **flags)
    assert message.count("no such file") == 20 and "and 680 more" in message


def test_skipped_audio_leaves_the_hours_and_the_positives(cli, score, checkpoint, lists, tmp_path):
    shutil.copytree(lists, tmp_path / "lists", ignore=shutil.ignore_patterns("audio"))
    data = kit.write_rows(tmp_path / "lists/test.list", kit.read_rows(lists / "test.list") + bad_rows(tmp_path))
    flags = {"score_file": score(data, skip_unreadable=True) / "head.score", "keyword": "hey snips"}
    assert "--skip_unreadable" in cli.refuses("evaluate", **flags, test_data=data)
    assert cli("evaluate", **flags, test_data=data, skip_unreadable=True) == cli(
        "evaluate", **flags, test_data=lists / "test.list"
    )
    recipe = kit.write_recipe(tmp_path / "recipe.yaml", checkpoint, report=False)
    cli("sweep", recipe, lists=lists, work_dir=tmp_path / "clean")
    assert "12 unreadable test clip(s)" in cli(
        "sweep", recipe, lists=data.parent, work_dir=tmp_path / "work", skip_unreadable=True
    )
    assert (tmp_path / "work/results.csv").read_text() == (tmp_path / "clean/results.csv").read_text()
    assert "12 audio file(s)" in cli.refuses("sweep", recipe, lists=data.parent, work_dir=tmp_path / "work")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"key": "train_0"}', "on line 1 too"),
        ('{"key": "two words"}', "white space"),
        ('{"key": "a", "wav": "C:\\data\\a.wav"}', "backslash"),
        ('{"key": "a", "duration": "1,5"}', "duration"),
        ('{"key": "a", "start": 2, "end": 1}', "before `start`"),
        ('{"key": "a"', "not valid JSON"),
        ('{"key": "\udcc4\udce3"}', "save the file as UTF-8"),
        pytest.param('{"key": "a", "x": ' + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("x" * 2**21, "the line is over", id="long"),
    ],
)
def test_a_bad_list_line(cli, commands, lists, tmp_path, command, line, cause):
    (tmp_path / "list").write_text((lists / "train.list").read_text() + line, errors="surrogateescape")
    words, flags = commands(tmp_path / "list")[command]
    assert re.search(f"list:49: .*{cause}", cli.refuses(*words, **flags))
    assert not kit.contents(tmp_path / "out")


@pytest.mark.parametrize("command", ["extract", "sweep"])
@pytest.mark.parametrize(
    ("key", "cause"),
    [("TRAIN_0", "one file name"), ("train/0", "one file name"), ("../up", "outside"), ("C:x", "outside")],
)
def test_keys_that_cannot_be_file_names(cli, commands, lists, tmp_path, command, key, cause):
    rows = kit.read_rows(lists / "train.list")
    words, flags = commands(kit.write_rows(tmp_path / "list", [*rows, rows[0] | {"key": key}]))[command]
    assert re.search(f"list:49: .*{cause}", cli.refuses(*words, **flags))


@pytest.mark.parametrize("command", ["sweep", "fit"])
@pytest.mark.parametrize(
    ("txt", "cause"),
    [("<FILLER>", "no utterance is <HEY_SNIPS>; its labels are <FILLER>"), ("hey snips", "add negatives")],
)
def test_a_list_of_one_class(cli, commands, lists, tmp_path, command, txt, cause):
    words, flags = commands(
        kit.write_rows(tmp_path / "list", [row | {"txt": txt} for row in kit.read_rows(lists / "dev.list")])
    )[command]
    assert cause in cli.refuses(*words, **flags)


def test_a_head_is_tied_to_its_backbone_and_keyword(cli, checkpoint, lists, head, tmp_path):
    def refusal(model=checkpoint, heads=(head,), **job):
        message = cli.refuses(
            "score",
            checkpoint=model,
            test_data=lists / "test.list",
            jobs=kit.write_jobs(tmp_path / "out", heads, **job),
        )
        assert list(kit.contents(tmp_path / "out")) == ["jobs.json"]
        return message

    assert "head.pt: was trained for <HEY_SNIPS> in column 0" in refusal(keyword="other word")
    assert "use its own checkpoint" in refusal(kit.write_model(tmp_path / "other", seed=1))
    assert "dict.txt: <HEY_SNIPS> is column 0, not 1" in refusal(keyword_index=1)
    assert "no head matches" in refusal(heads=[tmp_path / "*.pt"])
    assert "would hold the scores of both" in refusal(heads=[head, shutil.copy(head, tmp_path)])
    assert "unknown field `baseline`" in refusal(baseline="typo")


def test_extraction_flags_at_odds(cli, checkpoint, lists, tmp_path):
    flags = {"checkpoint": checkpoint, "test_data": lists / "dev.list", "output_dir": tmp_path}
    assert "differ" in cli.refuses("extract", **flags, keyword_index=1, keyword_target=0)
    assert "is column 1, not 0" in cli.refuses("extract", **flags, keyword="other word", keyword_index=0)
    (tmp_path / "mine.txt").touch()
    assert "not an empty folder" in cli.refuses("extract", **flags)
    assert list(kit.contents(tmp_path)) == ["mine.txt"]


def test_pools_that_do_not_belong_together(cli, checkpoint, lists, pools, tmp_path):
    flags = pools | {"out_model": tmp_path / "h.pt"}
    cli("extract", checkpoint=checkpoint, test_data=lists / "dev.list", output_dir=tmp_path / "other", keyword_index=1)
    assert "one backbone and keyword" in cli.refuses("train-head", **flags | {"dev_feats": tmp_path / "other"})
    assert "was extracted for <HEY_SNIPS>" in cli.refuses("train-head", **flags, pos_label=1)
    assert "test.list lacks" in cli.refuses("train-head", **flags | {"dev_list": lists / "test.list"})
    assert "stored with context 15" in cli.refuses("train-head", **flags, context=16)
    shutil.copy(pools["train_feats"] / "train_1.npz", tmp_path / "other")
    assert "train_1.npz: the pool is of mixed origin" in cli.refuses(
        "train-head", **flags | {"train_feats": tmp_path / "other"}
    )
    shutil.copytree(pools["train_feats"], tmp_path / "fillers", ignore=shutil.ignore_patterns("*[02468].npz"))
    assert "needs both classes" in cli.refuses("train-head", **flags | {"train_feats": tmp_path / "fillers"})
    assert not flags["out_model"].exists()


def test_nothing_runs_code_on_loading(cli, checkpoint, lists, pools, tmp_path):
    proof, data = tmp_path / "ran", lists / "test.list"
    torch.save({"weight": kit.Payload(proof)}, evil := tmp_path / "evil.pt")
    assert "evil.pt: loading it would run" in cli.refuses(
        "score", checkpoint=evil, test_data=data, jobs=kit.write_jobs(tmp_path)
    )
    assert "evil.pt: loading it would run" in cli.refuses(
        "score", checkpoint=checkpoint, test_data=data, jobs=kit.write_jobs(tmp_path, [evil])
    )
    (config := tmp_path / "evil.yaml").write_text(f"model: !!python/object/apply:open [{json.dumps(str(proof))}, w]\n")
    assert "evil.yaml:1" in cli.refuses(
        "score", checkpoint=checkpoint, config=config, test_data=data, jobs=kit.write_jobs(tmp_path)
    )
    assert "evil.yaml:1" in cli.refuses("sweep", config, lists=lists, work_dir=tmp_path / "work")
    np.savez(tmp_path / "evil.npz", windows=np.array([kit.Payload(proof)]))
    assert "pickled objects" in cli.refuses(
        "train-head", **pools | {"train_feats": tmp_path}, out_model=tmp_path / "h.pt"
    )
    assert not proof.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: " + "[" * 5000, "nested over 32"),
        (
            "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i},' * 9}]}}\n" for i in range(20)),
            "over 100,000 values",
        ),
        ("name: a\nseeds: [1]\nseeds: [2]\n", ":3: 'seeds' is given twice"),
        ("name: a\nseed: [1]\n", "unknown field `seed`"),
        ("name: ../a\n", "name"),
        ("#" * 2**19, "over the limit"),
    ],
    ids=["deep", "aliases", "repeated", "typo", "path", "large"],
)
def test_a_bad_recipe(cli, lists, tmp_path, text, cause):
    (tmp_path / "recipe.yaml").write_text(text)
    assert cause in cli.refuses("sweep", tmp_path / "recipe.yaml", lists=lists, work_dir=tmp_path / "work")


@pytest.mark.skipif(sys.platform != "linux", reason="uses RLIMIT_DATA")
def test_oversized_input_is_refused_under_a_memory_cap(pools, lists, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 31, 64)})
    for name, content in {"declared": header.getvalue(), "inflated": bytes(2**27 + 1)}.items():
        (tmp_path / name).mkdir()
        with zipfile.ZipFile(tmp_path / name / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("windows.npy", content)
    with open(tmp_path / "endless", "wb") as file:
        file.write(b"key <HEY_SNIPS> 0")
        file.truncate(2**33)
    rest = [f"--{name}={value}" for name, value in pools.items() if name != "train_feats"]
    runs = {
        "declared as": ["train-head", *rest, "--out_model=h", f"--train_feats={tmp_path / 'declared'}"],
        "arrays are over": ["train-head", *rest, "--out_model=h", f"--train_feats={tmp_path / 'inflated'}"],
        "line is over": [
            "evaluate",
            "--keyword=0",
            f"--score_file={tmp_path / 'endless'}",
            f"--test_data={lists / 'test.list'}",
        ],
    }
    capped = "import resource as r; r.setrlimit(r.RLIMIT_DATA, (2**30, 2**30)); from wakeheads.cli import main; main()"
    for cause, arguments in runs.items():
        run = subprocess.run([sys.executable, "-c", capped, *arguments], capture_output=True, text=True, timeout=60)
        assert run.returncode == 2 and cause in run.stderr and run.stderr.count("\n") == 1, run.stderr
