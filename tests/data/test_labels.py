"""What a label means, and which dictionary says so."""

import unicodedata
from pathlib import Path

import pytest

from wakeheads.data.keywords import (
    Dictionary,
    Keyword,
    find_dictionary,
    format_dictionary,
    label_columns,
    positives,
    read_dictionary,
)
from wakeheads.data.labels import canonical
from wakeheads.data.lists import DataList, Utterance
from wakeheads.errors import InputError
from wakeheads.stages.train_backbone import keyword_names

FULL_WIDTH = "".join(chr(ord(letter) + 0xFEE0) for letter in "computer")


def labelled(*texts):
    return DataList(Path("a.list"), [Utterance(f"k{line}", text, line=line) for line, text in enumerate(texts, 1)])


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("<COMPUTER>", ["computer.", "Computer!", FULL_WIDTH, "“computer”", "<computer>.", "comp\u00aduter\u200b"]),
        ("<CAFÉ>", [unicodedata.normalize("NFD", "café")]),
        ("<HEY_SNIPS>", ["Hey, Snips?", "hey\u00a0snips", "hey-snips", " 'hey  snips' ", "\x1b[1mhey snips\x1b[0m"]),
        ("<WHAT'S_UP>", ["What\u2019s up"]),
        ("<嗨小问>", ["嗨 小 问", "嗨\uff0c小问。"]),
        ("<नमस्ते>", ["नमस्ते।"]),
    ],
)
def test_spellings_of_one_keyword(name, texts):
    data = labelled("<FILLER>", name, *texts)
    assert canonical(name) == name and keyword_names(data, Dictionary()) == [name]
    assert positives(data, Keyword(name, 0)).tolist() == [False] + [True] * (len(texts) + 1)
    assert label_columns(data, {name: 0}).tolist() == [-1] + [0] * (len(texts) + 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("<COMPUTER>", text) for text in ("<COMPUTOR>", "<COMPTUER>", "<COMPUTERR>", "", " ", "...", "com puter")),
        *(("<COMPUTER>", text) for text in ("Computer, lights on", "<COMPUTER> lights", "<SIL> <COMPUTER>")),
        *(("<COMPUTER>", text) for text in ("computer\u2764\ufe0f", "computer=", "computer\x00")),
        ("computer", "computor"),
        ("<COMPUTER>", "computor"),
        ("<HEY_SNIPS>", "<HEYSNIPS>"),
        ("<HEY_SNIPS>", "well hey, snips"),
        ("<ALEXA>", "<ALEXS>"),
        ("<CAFÉ>", "cafe"),
        ("<嗨小问>", "嗨小问开灯"),
    ],
)
def test_a_label_that_may_be_the_keyword_is_refused(name, text):
    data, keyword = labelled("<FILLER>", name, name, name, text), Keyword(name, 0)
    for read in (
        lambda: positives(data, keyword),
        lambda: label_columns(data, {keyword.name: 0}),
        lambda: keyword_names(data, Dictionary()),
    ):
        with pytest.raises(InputError, match=r"a\.list: 1 label.*line 5"):
            read()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("<COMPUTER>", text) for text in ("<JARVIS>", "<HEY_COMPUTER>", "commuter", "the computers hum", "-1.0")),
        ("<THREE>", "<TREE>"),
        ("<GO>", "<NO>"),
    ],
)
def test_transcripts_and_other_keywords_are_negatives(name, text):
    assert positives(labelled(name, text, "good morning"), Keyword(name, 0)).tolist() == [True, False, False]


def test_a_dictionary_makes_a_near_spelling_a_keyword_of_its_own():
    dictionary = Dictionary({"<HEY_MARVIN>": 0, "<HEY_MARTIN>": 1}, Path("dict"))
    data = labelled("hey marvin", "hey martin", "<FILLER>")
    assert positives(data, dictionary.output("hey martin", None, 2)).tolist() == [False, True, False]
    assert label_columns(data, dictionary.columns).tolist() == [0, 1, -1]


@pytest.mark.parametrize("text", ["<FILER>", "some other words"])
def test_training_does_not_guess_that_a_stray_label_is_a_keyword(text):
    with pytest.raises(InputError, match="dictionary"):
        keyword_names(labelled("<FILLER>", "<GO>", text), Dictionary())


@pytest.mark.parametrize("text", ["<UNKNOWN>", "_silence_", "<unk>", "negatives", "FREETEXT", "background noise", -2])
def test_training_makes_no_keyword_of_a_name_for_other_audio(text):
    data = labelled("<GO>", text)
    assert keyword_names(data, Dictionary()) == ["<GO>"]
    assert Dictionary().or_implied_by(data, outputs=1).columns == {"<GO>": 0}


def test_a_dictionary_may_make_any_word_a_keyword():
    dictionary = Dictionary({"<SILENCE>": 0}, Path("dict"))
    data = labelled("silence", "<FILLER>")
    assert keyword_names(data, dictionary) == ["<SILENCE>"]
    assert label_columns(data, dictionary.columns).tolist() == [0, -1]


def write_dictionary(folder, *names):
    folder.mkdir(parents=True)
    for name, text in format_dictionary(names).items():
        (folder / name).write_text(text)
    return folder


def test_the_words_file_that_we_write_is_a_dictionary(tmp_path):
    folder = write_dictionary(tmp_path / "dict", "<B>", "<A>")
    assert read_dictionary(folder / "words.txt").columns == {"<B>": 0, "<A>": 1}
    (folder / "dict.txt").unlink()
    assert read_dictionary(folder / "words.txt").columns == {"<B>": 0, "<A>": 1}


def test_two_dictionaries_must_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own, checkpoint = write_dictionary(tmp_path / "model/dict", "<A>", "<B>"), tmp_path / "model/final.pt"
    swapped, renamed = write_dictionary(tmp_path / "dict", "<B>", "<A>"), write_dictionary(tmp_path / "new", "<C>")
    for given in (None, Path("dict"), swapped):
        with pytest.raises(InputError, match=r"has <B> in column 0, but .*model.* has it in column 1"):
            find_dictionary(given, checkpoint)
    assert find_dictionary(own, checkpoint).columns == {"<A>": 0, "<B>": 1}
    assert find_dictionary(renamed, checkpoint).columns == {"<C>": 0}
    swapped.rename(tmp_path / "away")
    assert find_dictionary(Path("dict"), checkpoint).path == own / "dict.txt"
    renamed.rename(tmp_path / "dict")
    with pytest.raises(InputError, match="has <A> there"):
        find_dictionary(None, checkpoint)
