"""Folders that lie at the root of a checkout and inside an installed package."""

from pathlib import Path

from wakeheads.errors import InputError, some_of

_PACKAGE = Path(__file__).parent
DEMO_CORPUS = _PACKAGE / "demo_corpus"


def bundled(name: str) -> Path:
    installed = _PACKAGE / "bundled"
    return (installed if installed.is_dir() else _PACKAGE.parent) / name


def find_recipe(path: Path, kind: str = "") -> Path:
    """The file itself, or the bundled recipe of that kind which it names."""
    if path.is_file():
        return path
    names = {recipe.stem: recipe for recipe in sorted((bundled("recipes") / kind).glob("*.yaml"))}
    if path.stem not in names or path.parent not in (Path(), Path("recipes", kind)):
        raise InputError(f"{path}: no such file; name one, or one of the bundled {some_of(list(names))}")
    return names[path.stem]
