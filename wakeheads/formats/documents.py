"""YAML and JSON files, read into typed structures without running or expanding anything."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from wakeheads.errors import InputError, explain_json
from wakeheads.formats.text import read_text

Shape = TypeVar("Shape")

MAX_YAML_CHARACTERS = 2**18
MAX_YAML_NODES = 100_000
MAX_YAML_DEPTH = 32
MAX_JSON_CHARACTERS = 2**27


def convert(data: Any, shape: type[Shape], source: object) -> Shape:
    """Quoted numbers count as numbers; PyYAML reads even a bare 1e-3 as a string."""
    try:
        return msgspec.convert(data, shape, strict=False, dec_hook=lambda _, value: local_path(value))
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {error}; correct that entry") from None


def local_path(text: str) -> Path:
    """A path from a file that may have been written on Windows."""
    if not isinstance(text, str):
        raise TypeError("Expected a path")
    return Path(text.replace("\\", "/"))


def read_json(path: Path, shape: type[Shape]) -> Shape:
    try:
        return convert(json.loads(read_text(path, MAX_JSON_CHARACTERS)), shape, path)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: {explain_json(error)}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: nested too deeply, or a number is too long; simplify it") from None


class _BoundedLoader(yaml.SafeLoader):
    """Also refuses repeated keys, of which PyYAML would silently keep the last."""

    depth = expanded = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        before, self.depth = self.expanded, self.depth + 1
        self._require(self.depth <= MAX_YAML_DEPTH, f"nested over {MAX_YAML_DEPTH} deep", self.get_mark())
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        self.expanded += getattr(node, "size", 1)  # An alias counts as all that it stands for.
        node.size = self.expanded - before
        self._require(self.expanded <= MAX_YAML_NODES, f"over {MAX_YAML_NODES:,} values", node.start_mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                self._require(key.value not in seen, f"'{key.value}' is given twice", key.start_mark)
                seen.add(key.value)
        return node

    @staticmethod
    def _require(condition: bool, problem: str, mark: Any) -> None:
        if not condition:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def read_yaml(path: Path, shape: type[Shape]) -> Shape:
    try:
        data = yaml.load(read_text(path, MAX_YAML_CHARACTERS), _BoundedLoader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        where = f"{path}:{mark.line + 1}" if mark else path
        raise InputError(f"{where}: {problem}; only plain, well-formed YAML is read") from None
    return convert(data, shape, path)
