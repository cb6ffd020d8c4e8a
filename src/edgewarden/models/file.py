"""The model file (`*.ewm`): safetensors, with a JSON manifest in its metadata."""

import hashlib
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from edgewarden.errors import InputError
from edgewarden.models.model import Model, Origin, Predictor, Tensors
from edgewarden.output import whole_file

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 30  # the largest model here, a forest of 410 deep trees, takes about 50 MB
_MAIN = "main"
# A kind as the file names it, and its module and class.
_KINDS = {
    "dense": ("dense", "Dense"),
    "trees": ("trees", "Trees"),
    "graph": ("onnx_model", "OnnxModel"),
    "quantized": ("quantized", "Quantized"),
}


class _Version(msgspec.Struct):
    format: int


class _Manifest(_Version, kw_only=True):
    detector: str
    arch: str
    features: tuple[str, ...]
    classes: tuple[str, ...]
    kinds: dict[str, str]  # role -> kind; a role's tensors are named "role/..."
    settings: dict[str, Any]
    ranges: tuple[tuple[float, float], ...]
    origin: Origin


def encode_model(model: Model) -> bytes:
    parts = {_MAIN: model.predictor, **model.auxiliary}
    manifest = _Manifest(
        format=FORMAT_VERSION,
        detector=model.detector,
        arch=model.arch,
        features=model.features,
        classes=model.classes,
        kinds={role: part.kind for role, part in parts.items()},
        settings=dict(model.settings),
        ranges=model.ranges,
        origin=model.origin,
    )
    tensors = {
        f"{role}/{name}": np.ascontiguousarray(tensor)
        for role, part in parts.items()
        for name, tensor in part.tensors().items()
    }
    text = msgspec.json.encode(manifest, enc_hook=lambda array: array.tolist()).decode()
    # One key, as safetensors writes several in no fixed order and files should be reproducible.
    return safetensors.numpy.save(tensors, {"edgewarden": _digest(text, tensors) + text})


def save_model(model: Model, path: Path) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(encode_model(model))


def load_model(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a model file (*.ewm).")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 30} GB, the limit for a model file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            signed = (file.metadata() or {})["edgewarden"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not an Edgewarden model file, or it is cut off. "
            "Copy it again, or make one with `edgewarden train`."
        ) from error
    try:
        return _decode(path, signed[:64], signed[64:], tensors)
    except InputError:
        raise
    except (ValueError, LookupError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}. Copy it again, or retrain.") from error


def _decode(path: Path, digest: str, text: str, tensors: Tensors) -> Model:
    if digest != _digest(text, tensors):
        raise ValueError("its checksum does not match")
    version = msgspec.json.decode(text, type=_Version).format
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade Edgewarden."
        )
    manifest = msgspec.json.decode(text, type=_Manifest)
    parts = {role: _predictor(kind, role, tensors) for role, kind in manifest.kinds.items()}
    main = parts.pop(_MAIN)
    inputs = len(manifest.features) or main.inputs
    if (main.inputs, main.outputs) != (inputs, len(manifest.classes)):
        raise ValueError("its weights do not fit its features and classes")
    return Model(
        detector=manifest.detector,
        arch=manifest.arch,
        features=manifest.features,
        classes=manifest.classes,
        predictor=main,
        auxiliary=parts,
        settings=manifest.settings,
        ranges=manifest.ranges,
        origin=manifest.origin,
    )


def _predictor(kind: str, role: str, tensors: Tensors) -> Predictor:
    # Imported by name, so that a dense model does not wait for ONNX Runtime to load.
    module, class_name = _KINDS[kind]
    kind_class: type[Predictor] = getattr(import_module(f"edgewarden.models.{module}"), class_name)
    prefix = f"{role}/"
    return kind_class.from_tensors(
        {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
    )


def _digest(text: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
