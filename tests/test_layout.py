"""The table of docs/architecture.md: imports point only up it, and never round in a circle."""

import ast
from graphlib import TopologicalSorter

from tests import kit

PACKAGE = kit.ROOT / "wakeheads"
ROWS = [
    ("errors", "constants", "parallel", "bundled"),
    ("compiled",),
    ("formats",),
    ("data",),
    ("frontend",),
    ("metrics",),
    ("backbones",),
    ("heads",),
    ("training",),
    ("stream",),
    ("stages",),
    ("sweep",),
    ("synthesis", "commands", "phonemes"),
    ("creation",),
    ("cli",),
    ("__init__", "__main__"),
]
ROW_OF = {name: row for row, names in enumerate(ROWS) for name in names}


def file_of(module):
    path = kit.ROOT.joinpath(*module.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


def imported_by(path):
    """Imports inside functions, and those for annotations, count too."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            found |= {file_of(f"{node.module}.{alias.name}") or file_of(node.module) for alias in node.names}
        elif isinstance(node, ast.Import):
            found |= {file_of(alias.name) for alias in node.names}
    return {file.relative_to(PACKAGE) for file in found if file and file.is_relative_to(PACKAGE) and file != path}


def folder_of(module):
    return module.parts[0].removesuffix(".py")


IMPORTS = {path.relative_to(PACKAGE): imported_by(path) for path in PACKAGE.rglob("*.py")}


def test_imports_point_only_up_the_table():
    downward = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others
        if ROW_OF[folder_of(other)] > ROW_OF[folder_of(module)]
    ]
    assert not downward, "\n".join(sorted(downward))


def test_no_modules_or_folders_import_each_other_in_a_circle():
    TopologicalSorter(IMPORTS).prepare()
    folders = TopologicalSorter()
    for module, others in IMPORTS.items():
        folders.add(folder_of(module), *({folder_of(other) for other in others} - {folder_of(module)}))
    folders.prepare()
