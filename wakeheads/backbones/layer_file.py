"""A backbone as a NumPy archive: its front end, its layers and its keywords. It needs no config."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from wakeheads.backbones.backbone import Backbone
from wakeheads.backbones.engines.layers import Layer, Operation, Relu
from wakeheads.errors import InputError, check_version
from wakeheads.formats.atomic import LAYER_FILE_HEADER, write_file
from wakeheads.formats.torch_files import MAX_BYTES
from wakeheads.frontend.settings import FeatureSettings

FORMAT_VERSION = 1


class _Wiring(msgspec.Struct):
    operation: Operation
    source: int
    dilation: int
    relu: Relu
    skip: int


class _Version(msgspec.Struct):
    version: int


class _Header(_Version):
    front_end: FeatureSettings
    layers: list[_Wiring]
    keywords: list[str]


def write_layer_file(path: Path, settings: FeatureSettings, layers: Sequence[Layer], keywords: Sequence[str]) -> None:
    wiring = [_Wiring(layer.operation, layer.source, layer.dilation, layer.relu, layer.skip) for layer in layers]
    header = msgspec.json.encode(_Header(FORMAT_VERSION, settings, wiring, list(keywords)))
    arrays = {LAYER_FILE_HEADER: np.frombuffer(header, np.uint8)}
    for index, layer in enumerate(layers):
        arrays[f"weight{index}"] = layer.weight
        arrays[f"bias{index}"] = layer.bias
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_file(path, buffer.getvalue())


def read_layer_file(path: Path) -> Backbone:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds over {MAX_BYTES:,} bytes")
        with np.load(path) as arrays:
            text = arrays[LAYER_FILE_HEADER].tobytes()
            check_version(path, msgspec.json.decode(text, type=_Version).version, FORMAT_VERSION)
            header = msgspec.json.decode(text, type=_Header)
            layers = [
                Layer(
                    weight=np.ascontiguousarray(arrays[f"weight{index}"], np.float32),
                    bias=np.ascontiguousarray(arrays[f"bias{index}"], np.float32),
                    **msgspec.structs.asdict(wiring),
                )
                for index, wiring in enumerate(header.layers)
            ]
        backbone = Backbone.from_layers(header.front_end, layers, header.keywords)
    except (InputError, OSError):
        raise
    except Exception as error:  # zipfile's, msgspec's and NumPy's errors share no base class.
        raise InputError(f"{path}: is not a whole backbone ({error}); copy or save it again") from None
    dictionary = replace(backbone.dictionary, path=path) if header.keywords else backbone.dictionary
    return replace(backbone, path=path, dictionary=dictionary, files=(path,))
