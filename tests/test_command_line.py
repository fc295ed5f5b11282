import argparse
import contextlib
import io
import re
from pathlib import Path

import pytest

from tests.backbones.wekws_outputs import write_stored
from wakeheads.cli import build_parser, main
from wakeheads.cli.arguments import Parser, check_outputs
from wakeheads.errors import InputError


def commands(parser, words=()):
    yield words, parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from commands(command, (*words, name))


def test_every_help_prints_and_explains_every_option(cli):
    for words, parser in commands(build_parser()):
        text = cli(*words, "--help")
        assert text.startswith("usage: wakeheads") and "%%" not in text and "%(" not in text, words
        assert all(action.help for action in parser._actions if action.option_strings), words


def test_commands_are_listed_in_groups_with_the_papers_first(cli):
    listed = re.findall(r"^  ([a-z-]+)  +[A-Z]", cli("--help"), re.MULTILINE)
    assert listed[:4] == ["extract", "train-head", "score", "evaluate"]
    assert set(listed) == {parser.prog.split()[1] for words, parser in commands(build_parser()) if words}
    assert "95% intervals" in cli("--help")
    assert re.match(r"wakeheads \d+\.\d+", cli("--version"))


def test_a_missing_package_is_named_in_one_line(cli, lists, tmp_path):
    (tmp_path / "mine.py").write_text("import no_such_package")
    flags = {"test_data": lists / "dev.list", "output_dir": tmp_path / "pool"}
    message = cli.refuses("extract", checkpoint=tmp_path / "mine.py", **flags)
    assert "needs no_such_package, which is not installed" in message


def test_a_keyword_that_the_output_cannot_spell_is_escaped(tmp_path):
    flags = ["--checkpoint", str(write_stored("ctc", tmp_path)), "--out_dir", str(tmp_path / "typed")]
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)) as out:
        main(["keyword", "你", *flags])
    assert rb"\u4f60" in out.buffer.getvalue()


def test_an_option_given_twice_adds_up_or_is_refused(cli):
    assert "--fa_target is given twice, as 1.0 and 2.0" in cli.refuses("evaluate", "--fa_target", 1, "--fa_target=2")
    assert "given twice" in cli.refuses("commands", "train", "--seed", 1, "--seed", 2)
    parser = Parser()
    parser.path("--heads", "", nargs="+", default=["unused"])
    parser.number("--seed", int, 1, "")
    parsed = parser.parse_args(["--heads", "a", "b", "--seed", "2", "--heads", "c", "--seed", "2"])
    assert vars(parsed) == {"heads": [Path("a"), Path("b"), Path("c")], "seed": 2}


def test_no_output_replaces_an_input_a_recording_or_a_backbone(lists, checkpoint, head, tmp_path):
    parser = Parser()
    parser.path("--inputs", "", nargs="+")
    parser.output("--out", "")
    (tmp_path / "link").symlink_to(head)

    def check(output, *inputs):
        check_outputs(parser.parse_args(["--out", str(output), "--inputs", "none", *map(str, inputs)]))

    check(head, lists, checkpoint)
    for arguments, cause in [
        ((tmp_path / "link", head), "also an input"),
        ((lists / "dev.list", lists), "also an input"),
        ((lists / "audio" / "dev_0.wav",), "recording"),
        ((checkpoint,), "trained backbone"),
    ]:
        with pytest.raises(InputError, match=cause):
            check(*arguments)
