import argparse
import io
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

from tests import kit
from wakeheads.errors import InputError
from wakeheads.formats.atomic import atomic_file, atomic_folder, holds_backbone, write_file
from wakeheads.formats.torch_files import read_torch_file, save_torch_file, write_torch_file

KILLED = """
import os, pathlib, sys
from wakeheads.formats.atomic import atomic_file, atomic_folder
with atomic_folder(pathlib.Path(sys.argv[1], "pool")) as folder, atomic_file(pathlib.Path(sys.argv[1], "file")):
    (folder / "half").touch()
    os._exit(9)
"""


def test_a_rerun_clears_what_a_killed_run_left(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=kit.ROOT).returncode == 9
    assert len(list(tmp_path.glob(".*"))) == 2
    with atomic_folder(tmp_path / "pool") as folder:
        write_file(folder / "whole", "")
    write_file(tmp_path / "file", "")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "pool", "whole"]


def test_of_two_runs_with_one_output_the_earlier_fails(tmp_path):
    earlier = atomic_folder(tmp_path / "pool")
    lost = earlier.__enter__()
    with atomic_folder(tmp_path / "pool") as folder:
        write_file(lost / "second half", "")
        with pytest.raises(InputError, match="another run"):
            earlier.__exit__(None, None, None)
        write_file(folder / "whole", "")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["pool", "whole"]


@pytest.mark.parametrize("zipped", [True, False])
def test_only_a_backbone_replaces_a_backbone(checkpoint, head, tmp_path, zipped):
    path = tmp_path / "final.pt"
    torch.save(torch.load(checkpoint), path, _use_new_zipfile_serialization=zipped)
    before = kit.contents(tmp_path)
    with pytest.raises(InputError, match="trained backbone"), atomic_file(path) as partial:
        shutil.copy(head, partial)
    assert kit.contents(tmp_path) == before and not holds_backbone(head)
    save_torch_file(path, kit.random_model(seed=1).state_dict())


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff", "au", "caf", "w64"])
def test_only_a_recording_replaces_a_recording(tmp_path, suffix):
    path = tmp_path / f"take.{suffix}"
    kit.clip_row(path, kit.sound(np.random.default_rng(0), 0.1))
    with pytest.raises(InputError, match="holds a recording"):
        write_file(path, "scores")
    write_file(path, path.read_bytes())


TENSORS = {
    "view": torch.arange(24.0).reshape(4, 6)[1:, ::2].T,
    "count": torch.tensor(7),
    "none": torch.zeros(0, 3),
    **{str(dtype): torch.arange(3).to(dtype) for dtype in (torch.half, torch.double, torch.bool, torch.int32)},
}


@pytest.mark.parametrize("rare", [{}, {"args": argparse.Namespace(seed=1), "low": torch.ones(2).bfloat16()}])
def test_torch_files_are_read_as_torch_reads_them(tmp_path, rare):
    torch.save({"tensors": TENSORS, **rare}, tmp_path / "a.pt")
    found = read_torch_file(tmp_path / "a.pt")
    for name, tensor in TENSORS.items():
        np.testing.assert_array_equal(found["tensors"][name], tensor.numpy(), strict=True)


def test_torch_reads_what_is_written_without_it(tmp_path):
    plain = {"text": "café", "values": [1, 2**40, 0.5, None, True, (1, "a")], "scalar": np.float32(0.25)}
    write_torch_file(tmp_path / "a.pt", {"tensors": {name: t.numpy() for name, t in TENSORS.items()}, **plain})
    found = torch.load(tmp_path / "a.pt", weights_only=True)
    torch.testing.assert_close(found.pop("tensors"), TENSORS, rtol=0, atol=0)
    assert found == plain


def test_a_file_that_holds_code_or_lies_about_its_size_is_refused(tmp_path):
    path = tmp_path / "a.pt"
    torch.save({"weight": kit.Payload(tmp_path / "ran")}, path)
    with pytest.raises(InputError, match="would run"):
        read_torch_file(path)
    assert not (tmp_path / "ran").exists()

    torch.save({"weight": torch.ones(1).expand(2**20, 2**20)}, path)
    with pytest.raises(InputError, match="oversized"):
        read_torch_file(path)

    torch.save({"weight": torch.ones(100)}, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name)[: 8 if name.endswith("data/0") else None])
    with pytest.raises(InputError, match="damaged"):
        read_torch_file(path)
