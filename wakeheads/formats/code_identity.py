"""Digests of the code that computes a result, so that a stored result does not outlive it."""

import ast
import hashlib
import platform
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

PACKAGE = Path(__file__).parent.parent
SOURCE_SUFFIXES = (".py", ".html", ".css", ".js")
# Those that can change a number, a picture or a page. The rest only lock files, draw bars or serve.
LIBRARIES = (
    "av",
    "jinja2",
    "llvmlite",
    "matplotlib",
    "msgspec",
    "numba",
    "numpy",
    "onnx",
    "onnxruntime",
    "pyyaml",
    "scipy",
    "soundfile",
    "soxr",
    "torch",
)
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


@cache
def package_identity() -> str:
    """Changes with any of this package's source, with Python's version and with its libraries'."""
    sources = sorted(path for path in PACKAGE.rglob("*") if path.suffix in SOURCE_SUFFIXES and path.is_file())
    versions = [found.version for name in LIBRARIES for found in metadata.distributions(name=name)]
    return _digest(sources, [platform.python_version(), platform.machine(), *versions])


def user_code_identity(paths: Iterable[Path]) -> str:
    """Changes with these files and the user's own modules that they import.

    They may use any library, so every installed one's version counts too.
    """
    sources = [path.resolve() for path in paths]
    if not sources:
        return ""
    folders = [*(str(path.parent) for path in sources), *filter(_is_users, sys.path)]
    for source in sources:  # The list grows as imports are found.
        sources += [path for path in dict.fromkeys(_imported_files(source, folders)) if path not in sources]
    return _digest(sources, sorted(f"{found.name} {found.version}" for found in metadata.distributions()))


def _is_users(folder: str) -> bool:
    path = Path(folder).resolve()
    return not LIBRARY_FOLDERS.intersection(path.parts) and not path.is_relative_to(Path(ast.__file__).parent)


def _imported_files(source: Path, folders: list[str]) -> Iterator[Path]:
    """A package counts whole, which covers its relative imports."""
    for name in sorted(_imported_names(source) - {PACKAGE.name}):
        spec = PathFinder.find_spec(name, folders)
        if spec and spec.submodule_search_locations:
            for folder in spec.submodule_search_locations:
                yield from sorted(path for path in Path(folder).resolve().rglob("*.py") if path.is_file())
        elif spec and spec.origin:
            yield Path(spec.origin).resolve()


def _imported_names(source: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source.read_bytes())))
    except (SyntaxError, ValueError):  # A compiled module, or a file that nothing can import.
        return set()
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {module.partition(".")[0] for module in modules}


def _digest(sources: Iterable[Path], versions: Iterable[str]) -> str:
    lines = [f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in sources]
    return hashlib.sha256("\n".join([*lines, *versions]).encode(errors="surrogateescape")).hexdigest()
