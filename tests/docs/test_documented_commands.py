"""Every command in the README and the docs parses, and those that need nothing from outside are run, page by page."""

import itertools
import re
import shutil
from pathlib import Path

import pytest

from tests import kit
from tests.docs.shell import commands_in
from wakeheads.cli import build_parser

PAGES = [
    path.relative_to(kit.ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "checkpoints/**/*.md", "audit_lists/*.md")
    for path in sorted(kit.ROOT.glob(pattern))
    if path.name != "CHANGELOG.md"  # It also tells of commands as they were.
]
IN_A_CLONE = ("audit_lists", "checkpoints", "recipes", "wakeheads/demo_corpus")
FETCH_OR_SERVE = {"synth", "create", "distil", "distill", "serve"}
OUTPUT = re.compile(r"out_\w+|output_dir|work_dir|save_dir|stats_file")
REDIRECTIONS = {">", ">>", "<"}


def as_arguments(words):
    """What `wakeheads` gets from this command line, or None if it runs another program."""
    words = list(itertools.takewhile(lambda word: word not in REDIRECTIONS, words))
    match words:
        case ["wakeheads", *arguments] | ["python" | "python3", "-m", "wakeheads", *arguments]:
            return arguments
        case ["torchrun", *_]:
            return words[words.index("wakeheads") + 1 :]
        case ["python" | "python3", script, *arguments] if re.fullmatch(r"\w+\.py", script) and in_clone(script):
            return [script.removesuffix(".py"), *arguments]
        case [script, *arguments] if recipe := re.fullmatch(r"\./run_(\w+)_heads\.sh", script):
            return ["sweep", recipe[1], *arguments]
    return None


def in_clone(path):
    return (kit.ROOT / path).exists()


def check_other_program(words):
    """What it names of this project must exist."""
    match words:
        case ["make", target, *_]:
            assert f"\n{target}:" in (kit.ROOT / "Makefile").read_text(), words
        case ["python" | "python3", "-m", module, *_] if module.startswith("benchmarks"):
            path = module.replace(".", "/")
            assert in_clone(f"{path}.py") or in_clone(f"{path}/__main__.py"), words
        case ["python" | "python3", script, *_] if script.startswith(("scripts/", "benchmarks/", "deploy/")):
            assert in_clone(script), words
        case [script, *_] if script.startswith("./"):
            assert in_clone(script), words


def inputs_of(arguments, parsed):
    """The paths that are typed and that the command reads."""
    outputs = {*getattr(parsed, "output_names", ()), *filter(OUTPUT.fullmatch, vars(parsed))}
    if "train" in arguments[:2]:
        outputs.add("model_dir")
    typed = {Path(word.partition("=")[2] or word) for word in arguments}
    for name, value in vars(parsed).items():
        for path in value if isinstance(value, list) else [value]:
            if isinstance(path, Path) and path in typed and name not in outputs:
                yield path


def is_at_hand(path):
    """A placeholder such as DIR is not. A path into the clone is, so that a wrong one fails."""
    is_bundled_recipe = len(path.parts) == 1 and not path.suffix and any(Path("recipes").rglob(f"{path}.yaml"))
    if is_bundled_recipe or any(map(path.is_relative_to, ("audit_lists", "checkpoints/demo", "recipes", "wakeheads"))):
        return True
    return not path.is_absolute() and (path.exists() or any(Path().glob(str(path))))


def needs_nothing_else(words, arguments, parsed):
    if words[0] == "torchrun" or arguments[0] in FETCH_OR_SERVE or "-" in arguments:
        return False
    if arguments[0] == "demo":  # Several pages show it, and tests/sweep/test_demo.py runs it once.
        return False
    if getattr(parsed, "gpu", -1) >= 0 or getattr(parsed, "scheduler", None) or getattr(parsed, "verifier", False):
        return False
    if arguments[0] == "listen" and not parsed.audio:  # The microphone.
        return False
    return all(map(is_at_hand, inputs_of(arguments, parsed)))


def follow(markdown, cli):
    """In the current folder, which is laid out like a clone. Returns the names of the commands that were run."""
    run = []
    for words in commands_in(markdown):
        if (arguments := as_arguments(words)) is None:
            check_other_program(words)
            if words[0] == "echo" and words[-2] == ">" and Path(words[-1]).resolve().is_relative_to(Path.cwd()):
                Path(words[-1]).parent.mkdir(parents=True, exist_ok=True)
                Path(words[-1]).write_text(" ".join(words[1:-2]) + "\n", "utf-8")
            continue
        try:
            parsed = build_parser().parse_args(arguments)
        except SystemExit as stop:
            assert stop.code == 0, f"{' '.join(words)} does not parse"
            continue
        if needs_nothing_else(words, arguments, parsed):
            briefly = ["--max_epoch", "1"] if getattr(parsed, "max_epoch", 0) is None else []
            assert cli.status(*arguments, *briefly) == 0, f"{' '.join(words)}: {cli.err}"
            run.append(arguments[0])
    return run


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    for folder in IN_A_CLONE:
        shutil.copytree(kit.ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*_avg30.pt"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_work(cli, clone, page):
    run = follow((kit.ROOT / page).read_text("utf-8"), cli)
    if page == "docs/method.md":
        assert {"extract", "train-head", "score", "evaluate"} <= set(run)


@pytest.mark.parametrize("page", PAGES)
def test_commands_named_in_the_text_have_those_flags(cli, page):
    for name, subcommand, rest in re.findall(r"`wakeheads ([a-z_-]+)( [a-z]+\b)?([^`]*)`", prose_of(kit.ROOT / page)):
        command = [name, subcommand.strip()] if name in ("commands", "phonemes") and subcommand else [name]
        known = re.findall(r"--\w+", cli(*command, "--help"))
        assert set(re.findall(r"--\w+", rest)) <= set(known), f"wakeheads {name}{subcommand}{rest}"


def anchors_of(page):
    """As GitHub names a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    page = kit.ROOT / page
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


@pytest.mark.parametrize(
    "command",
    [
        "wakeheads evaluate --score_file mine.score --test_data DIR/test.list --keyword x --no_such_flag",
        "for f in absent; do\n  wakeheads diff checkpoints/demo/$f.score \\\n checkpoints/demo/$f.score\ndone",
        "make no_such_target",
    ],
)
def test_a_wrong_command_in_a_page_is_caught(cli, clone, command):
    with pytest.raises(AssertionError):
        follow(f"```sh\n{command}\n```", cli)
