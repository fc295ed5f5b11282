import re

import numpy as np
import pytest
import torch

from tests import kit, slow
from wakeheads import Detector
from wakeheads.backbones.layer_file import write_layer_file
from wakeheads.backbones.loader import load_backbone
from wakeheads.errors import InputError
from wakeheads.phonemes import experiment
from wakeheads.phonemes.experiment import holm
from wakeheads.phonemes.lexicon import Lexicon
from wakeheads.phonemes.transcripts import read_timit_phones

TONES = {"a": 500, "b": 1200, "c": 2400, "d": 4000}
WORDS = {"één": ["a b", "a c"], "two": ["d a"], "three": ["c b", "d b"], "four": ["b"], "five": ["c"]}


@pytest.fixture(scope="module")
def language(tmp_path_factory):
    """Lists of a language whose phonemes are tones, and the flags to train on them."""
    folder, random = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    (folder / "lexicon").write_text(
        "".join(f"{word} {variant}\n" for word in WORDS for variant in WORDS[word]), "utf-8"
    )
    for split, size in (("train", 96), ("dev", 16), ("test", 24)):
        rows = []
        for i in range(size):
            words = random.choice(list(WORDS), random.integers(1, 4))
            phones = " ".join(random.choice(WORDS[word]) for word in words)
            tones = [
                np.pad(0.3 * np.sin(np.arange(1200) * TONES[phone] * np.pi / 8000), 400) for phone in phones.split()
            ]
            samples = np.pad(np.concatenate(tones), 1600)
            row = kit.clip_row(folder / f"{split}{i}.wav", random.normal(samples, 0.002), " ".join(words).title() + ".")
            rows.append(row | {"phones": phones, "spk": i % 8})
        kit.write_rows(folder / f"{split}.list", rows)
    config = kit.config_for("ds_tcn") | {
        "optim_conf": {"lr": 0.02},
        "training_config": {"criterion": "gtc", "max_epoch": 14},
    }
    config["dataset_conf"] |= {"batch_conf": {"batch_size": 4}, "spec_aug": False}
    return {
        "lists": folder,
        "lexicon": folder / "lexicon",
        "config": kit.write_yaml(folder / "c.yaml", config),
        "num_workers": 1,
    }


def test_gtc_beats_ctc_and_a_typed_keyword_goes_through_every_stage(cli, language, tmp_path):
    table = cli("phonemes", "experiment", **language, variants="all", work_dir=tmp_path)
    ctc, gtc = ([float(x) for x in re.findall(r"\| +(\d+\.\d\d) ", line)[:3]] for line in table.splitlines()[4:6])
    assert "all (chosen on dev)" in table and gtc[1] < ctc[1] / 2 and gtc[2] == 0 < ctc[2]
    [model], lexicon = tmp_path.glob("models/n_all_*"), language["lexicon"]
    assert f"= {gtc[1]:.2f}%" in cli(
        "phonemes", "evaluate", model_dir=model, lexicon=lexicon, test_data=language["lists"] / "test.list"
    )

    cli("phonemes", "keyword", "Two", model_dir=model, lexicon=lexicon, out_dir=tmp_path / "typed")
    for split in ("train", "dev", "test"):
        rows = kit.read_rows(language["lists"] / f"{split}.list")
        kit.write_rows(
            tmp_path / f"{split}.list",
            [row | {"txt": "<TWO>" if "d a" in row["phones"] else "<FILLER>"} for row in rows],
        )
    recipe = kit.write_recipe(
        tmp_path / "r.yaml", tmp_path / "typed/final.pt", fit=True, report=False, fa_target=0, min_duration=0
    )
    cli("sweep", recipe, lists=tmp_path, work_dir=tmp_path / "work")
    assert re.match(r"baseline .* FRR [01]/1\d ", (tmp_path / "work/summary_toy_heads.txt").read_text())
    cli(
        "export",
        checkpoint=tmp_path / "typed/final.pt",
        heads=tmp_path / "work/heads/toy_fit.pt",
        out_model=tmp_path / "d.onnx",
    )
    detector, scores = Detector(tmp_path / "d.onnx", 0.5), kit.read_score_file(tmp_path / "work/scores/toy_fit.score")
    for row in rows:
        chunks = np.array_split(kit.soundfile.read(row["wav"])[0], 9)
        found = [hit for chunk in chunks for hit in detector.process(chunk)] + detector.flush()
        assert [round(hit.time * 100) for hit in found] == slow.alarm_frames(scores[row["key"]], 0.5, 50)
    assert "phonemes keyword" in cli.refuses(
        "score", checkpoint=model / "final.pt", test_data=tmp_path / "test.list", jobs=kit.write_jobs(tmp_path)
    )


def test_an_experiment_from_a_layer_file_pools_its_seeds_and_follows_the_code(
    cli, language, checkpoint, tmp_path, monkeypatch
):
    engine = load_backbone(checkpoint).exportable()
    write_layer_file(tmp_path / "start.npz", engine.settings, engine.network.layers, [])
    config = kit.config_for("ds_tcn") | {"training_config": {"criterion": "gtc", "max_epoch": 1}}
    config["model"]["backbone"] = {"type": "layer_file"}
    flags = language | {"config": kit.write_yaml(tmp_path / "c.yaml", config), "checkpoint": tmp_path / "start.npz"}
    table = cli("phonemes", "experiment", "--seeds", 1, 2, **flags, variants=2, work_dir=tmp_path / "work")
    _, pooled, _, first, second = map(float, re.findall(r"\d+\.\d\d(?=[, ])", table.splitlines()[4]))
    assert first != second and pooled == pytest.approx((first + second) / 2, abs=0.01)
    assert len(set(kit.contents(tmp_path, "work/models/*/final.npz").values())) == 4

    def rerun(seed):
        cli("phonemes", "experiment", **flags, variants=2, seeds=seed, work_dir=tmp_path / "work")
        return cli.log.count("epoch 1 of"), len(list(tmp_path.glob("work/models/*")))

    assert rerun(1) == rerun(2) == (0, 2)
    monkeypatch.setattr(experiment, "package_identity", lambda: "edited")
    assert rerun(2) == (2, 2) and len(list(tmp_path.glob("work/outdated/*"))) == 4


def test_a_recogniser_is_fine_tuned_with_all_its_phonemes(cli, language, tmp_path):
    cli("phonemes", "train", **language, max_epoch=1, model_dir=tmp_path / "first")
    flags = {name: value for name, value in language.items() if name != "config"}
    cli("phonemes", "train", **flags, checkpoint=tmp_path / "first/final.pt", model_dir=tmp_path / "second")
    assert "5 of 5 outputs keep" in cli.log
    first, second = (torch.load(tmp_path / name / "resume.pt")["dev_losses"][0] for name in ("first", "second"))
    assert second < first


def test_unknown_words_are_named(cli, language, tmp_path):
    first, *rest = kit.read_rows(language["lists"] / "dev.list")
    flags = language | {
        "train_data": kit.write_rows(tmp_path / "list", [first | {"txt": "two zwei"}, *rest]),
        "model_dir": tmp_path / "m",
    }
    assert "lacks 1 word(s): zwei" in cli.refuses("phonemes", "train", **flags)
    cli("phonemes", "train", **flags, skip_unknown=True, max_epoch=1)
    assert "1 of 16 utterances are left out, for the words zwei" in cli.log


def test_cmudict_loses_its_stress_and_the_duplicates_that_leaves():
    lexicon = Lexicon()
    assert len(lexicon.symbols()) == 39 and lexicon.variants("the") == [("DH", "AH"), ("DH", "IY")]
    assert lexicon.words('"Don\N{RIGHT SINGLE QUOTATION MARK}t," said Mr. blue-green.') == [
        "don't",
        "said",
        "mr.",
        "blue",
        "green",
    ]


@pytest.mark.parametrize("save", kit.SAVED_AS.values(), ids=kit.SAVED_AS)
def test_a_users_lexicon_keeps_its_tones(tmp_path, save):
    (tmp_path / "lexicon").write_bytes(save(";;; comment\n你好\tn i3 h ao3\n你好(2) 0.4 n i2 h ao3\n"))
    assert Lexicon([tmp_path / "lexicon"]).variants("你好") == [("n", "i3", "h", "ao3"), ("n", "i2", "h", "ao3")]


def test_timit_phones_fold_to_cmudicts(tmp_path):
    phones = "h# sh ix hv eh dcl jh axr dcl d aa kcl s q el pau h#"
    (tmp_path / "a.PHN").write_text("".join(f"0 1 {phone}\n" for phone in phones.split()))
    assert " ".join(read_timit_phones(tmp_path / "a.PHN")) == "SH IH HH EH JH ER D AA K S L"


@pytest.mark.parametrize("read", [read_timit_phones, lambda path: Lexicon([path])])
def test_an_empty_transcription_or_lexicon_is_refused(tmp_path, read):
    (tmp_path / "empty").touch()
    with pytest.raises(InputError, match="empty: "):
        read(tmp_path / "empty")


def test_holm():
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03, 0.9]), [0.09, 0.04, 0.09, 0.9])
