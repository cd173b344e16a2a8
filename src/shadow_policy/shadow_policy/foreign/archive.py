"""Reads what `torch.save` wrote. The pickle may name only a few things, and gets inert stand-ins for those."""

import io
import math
import pickle
import pickletools
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shadow_policy.checkpoint import CheckpointError

MAX_PICKLE_BYTES = 16 * 2**20  # the tensors lie outside it
_STORAGES = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8", "LongStorage": "<i8"}
_INERT = {
    "omegaconf.dictconfig": {"DictConfig"},
    "omegaconf.listconfig": {"ListConfig"},
    "omegaconf.base": {"ContainerMetadata", "Metadata"},
    "omegaconf.nodes": {"AnyNode", "StringNode", "IntegerNode", "FloatNode", "BooleanNode", "PathNode"},
    "builtins": {"dict", "list", "tuple", "set", "int", "float", "str", "bool", "long", "unicode"},
    "collections": {"defaultdict"},
    "typing": {"Any"},
    "pathlib": {"PosixPath", "WindowsPath"},
    "dill._dill": {"_load_type"},
    "torch": {"Size", "device"},
}


class StandIn:
    """Takes the place of an object, and only keeps what the pickle gives it."""

    state: Any = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, *_: object) -> None:
        pass


@dataclass(frozen=True)
class StoredTensor:
    """Not read until it is wanted: three quarters of a checkpoint are the optimiser's and a second network."""

    storage: tuple[str, str]  # its member of the archive, and its NumPy type
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, origin: Path) -> None:
        super().__init__(io.BytesIO(data))
        self._origin = origin

    def find_class(self, module: str, name: str) -> Any:
        module = "builtins" if module == "__builtin__" else module
        if name in _INERT.get(module, ()):
            return type("StandIn", (StandIn,), {})  # a new class each time, since a pickle can set its attributes
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "_codecs", "encode":  # how the old protocol spells bytes
                return lambda text, _: str.encode(text, "latin1")
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *fields: StoredTensor(*fields[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name.endswith("Storage"):
                return _STORAGES.get(name, name)
        raise CheckpointError(
            f"{self._origin} asks to run {f'{module}.{name}'!r:.100}, which is no part of a Diffusion Policy"
            " checkpoint. It was refused, and nothing ran. Do not open it with torch.load either."
        )

    def persistent_load(self, identity: Any) -> tuple[str, str]:
        return identity[2], identity[1]


def unpickle(data: bytes, origin: Path) -> Any:
    for opcode, argument, _ in pickletools.genops(data):
        # The first would call into copyreg's table, and the second would have a memo of that size allocated.
        if opcode.name.startswith("EXT") or (opcode.name.endswith("PUT") and (argument or 0) > len(data)):
            raise pickle.UnpicklingError(f"it has the opcode {opcode.name}")
    return _Unpickler(data, origin).load()


class Archive(zipfile.ZipFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path = path
        names = [name for name in self.namelist() if name.partition("/")[2] == "data.pkl"]
        if len(names) != 1 or any(member.compress_type != zipfile.ZIP_STORED for member in self.infolist()):
            raise CheckpointError(f"{path} is a zip file, but not one that torch.save wrote. Unpack it first.")
        self._root = names[0].removesuffix("data.pkl")

    def content(self) -> Any:
        if self.getinfo(f"{self._root}data.pkl").file_size > MAX_PICKLE_BYTES:
            raise CheckpointError(f"{self._path} holds over {MAX_PICKLE_BYTES >> 20} MiB besides tensors, the limit.")
        return unpickle(self.read(f"{self._root}data.pkl"), self._path)

    def array(self, tensor: StoredTensor) -> np.ndarray:
        """The zip's checksum and NumPy's bounds are both checked."""
        member, kind = tensor.storage
        if kind not in _STORAGES.values():
            raise CheckpointError(f"{self._path} holds weights as {kind!r:.40}. Save them as float32.")
        data, size = self.read(f"{self._root}data/{member}"), np.dtype(kind).itemsize
        if math.prod(map(int, tensor.shape)) * size > len(data):
            raise ValueError("a tensor is larger than its storage")
        strides = [int(stride) * size for stride in tensor.strides]
        return np.ndarray(tensor.shape, kind, data, int(tensor.offset) * size, strides).copy()
