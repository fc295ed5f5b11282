"""Test lists with audited keys removed, one cleaning level after another."""

import logging
from contextlib import ExitStack
from pathlib import Path

from wakeheads.data.lists import DataList, read_keys
from wakeheads.errors import InputError
from wakeheads.formats.atomic import atomic_file, refuse_to_overwrite
from wakeheads.formats.text import read_lines

log = logging.getLogger(__name__)

LEVELS = ("bad", "ultra", "vh")
_NAMES = ", ".join(f"removed_{level}.txt" for level in LEVELS)


def removed_keys(data: DataList, keys_dir: Path) -> dict[str, set[str]]:
    """For each level, its own keys and all earlier levels'. An audit of one's own need not use every level."""
    paths = {level: keys_dir / f"removed_{level}.txt" for level in LEVELS}
    if strays := sorted(set(keys_dir.glob("removed_*.txt")) - set(paths.values())):
        cause = "looks like an audit's keys, perhaps a newer download, but has no level's name"
        raise InputError(f"{strays[0]}: {cause}; rename it to one of {_NAMES}, or move it away")
    if not any(path.exists() for path in paths.values()):
        raise InputError(f"{keys_dir}: has none of {_NAMES}; name the folder of the audit's keys")
    known, removed, so_far = set(data.keys), {}, set[str]()
    for level, path in paths.items():
        if not path.exists():
            log.warning("%s: is absent, so this level removes nothing more", path)
        keys = read_keys(path) if path.exists() else {}
        if unknown := [key for key in keys if key not in known]:
            cause = f"{unknown[0]} is not in {data.path} ({len(unknown)} such key(s) here)"
            raise InputError(f"{path}:{keys[unknown[0]]}: {cause}; name the full test list that was audited")
        removed[level] = so_far = so_far | keys.keys()
    return removed


def make_clean_lists(data: DataList, keys_dir: Path, out_dir: Path) -> dict[Path, int]:
    """Write the three lists with their lines as they are, and return how many each has."""
    lines, name, written = dict(read_lines(data.path)), "mobvoi_test", {}
    with ExitStack() as stack:
        for level, removed in removed_keys(data, keys_dir).items():
            name += f"_no{level}"
            path, kept = out_dir / f"{name}.list", data.without(removed).utterances
            refuse_to_overwrite(path, data.path)
            text = "".join(lines[utterance.line] + "\n" for utterance in kept)
            stack.enter_context(atomic_file(path)).write_bytes(text.encode())
            written[path] = len(kept)
    return written
