"""A background as a small file: its states are decorrelated over channels and over time, rounded and compressed."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import fft

from wakeheads.creation.background import Background
from wakeheads.errors import InputError, check_version
from wakeheads.formats.atomic import write_file
from wakeheads.heads.verifier.excerpts import Scaling
from wakeheads.parallel import thread_map

FORMAT_VERSION = 1
BLOCK_STEPS, PARTS = 16, 4
ROUNDING = 1.5  # In standard deviations of a Whisper channel. A head sums thousands, so the errors mostly cancel.
ENCODER_LAG_STEPS = 2  # Lined up so, the two networks' states say much the same, which is then stored once.


class StoredBackground(NamedTuple):
    """With the digests of the two networks that heard it."""

    background: Background
    scaling: Scaling
    encoder: str
    whisper: str


def write_background(path: Path, stored: StoredBackground, rounding: float = ROUNDING) -> None:
    background = stored.background
    states = np.hstack([background.encoder, np.roll(background.whisper, ENCODER_LAG_STEPS, axis=0)])
    states = states[: len(states) // BLOCK_STEPS * BLOCK_STEPS]
    axes = np.linalg.eigh(states.T @ states)[1].astype(np.float16)
    arrays: dict[str, np.ndarray] = {
        "version": np.array(FORMAT_VERSION),
        "digests": np.array([stored.encoder, stored.whisper]),
        "mean": stored.scaling.mean,
        "spread": stored.scaling.spread,
        "axes": axes,
        "rounding": np.array(rounding, np.float32),
    }
    for number, blocks in enumerate(np.array_split(states.reshape(-1, BLOCK_STEPS, len(axes)), PARTS)):
        coefficients = fft.dct(blocks @ axes.astype(np.float32), axis=1, norm="ortho") / rounding
        arrays[f"part{number}"] = np.ascontiguousarray(coefficients.round().clip(-127, 127).astype(np.int8).T)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            entry = io.BytesIO()
            np.save(entry, array)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), entry.getvalue(), zipfile.ZIP_LZMA)
    write_file(path, buffer.getvalue())


def read_background(path: Path, workers: int = 0) -> StoredBackground:
    def decode(number: int) -> np.ndarray:
        with np.load(path) as own:
            coefficients = np.ascontiguousarray(own[f"part{number}"].T).astype(np.float32)
            blocks = fft.idct(coefficients, axis=1, norm="ortho", overwrite_x=True)
            return blocks.reshape(-1, blocks.shape[2]) @ (own["axes"].astype(np.float32).T * own["rounding"])

    try:
        with np.load(path) as arrays:
            check_version(path, arrays["version"].item(), FORMAT_VERSION)
            scaling, digests = Scaling(arrays["mean"], arrays["spread"]), arrays["digests"].tolist()
        parts = list(thread_map(decode, range(PARTS), workers))
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: is not a whole background ({error}); copy or make it again") from None
    width = len(scaling.spread)
    encoder = np.concatenate([part[:, :-width] for part in parts])
    whisper = np.concatenate([part[:, -width:] for part in parts])
    del parts
    return StoredBackground(Background(encoder, np.roll(whisper, -ENCODER_LAG_STEPS, axis=0)), scaling, *digests)
