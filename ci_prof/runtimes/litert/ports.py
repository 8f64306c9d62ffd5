"""The inputs and outputs of a signature, as the runner takes and gives them.

A quantised one travels as the real numbers that it stands for, in float32. native/port.h says why.
"""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ci_prof.errors import InputError, suggest
from ci_prof.models import tensors
from ci_prof.models.tensors import Array, TensorSpec
from ci_prof.runtimes.litert.tflite import Tensor

# It stands for the first axis of every input, where that is free.
BATCH = "batch"


@dataclass(frozen=True)
class Port:
    name: str
    tensor: Tensor

    @property
    def spec(self) -> TensorSpec:
        own = self.tensor
        if own.dtype not in tensors.DTYPE_OF_SCALAR_TYPE.values():
            raise InputError(f"{self.name} is no tensor of numbers, which is all that ci_prof passes. Wrap the model.")
        dtype = "float32" if own.quantisation else own.dtype
        return TensorSpec(dtype, own.shape, tuple(range(len(own.shape))), bool(own.free), own.free)

    @property
    def value_range(self) -> tuple[float, float] | None:
        """What a quantised one can hold."""
        if not self.tensor.quantisation:
            return None
        limits = np.iinfo(self.tensor.dtype)
        low, high = self.real(np.array([limits.min, limits.max], self.tensor.dtype)).tolist()
        return low, high

    def real(self, array: Array) -> Array:
        """An array of the tensor's own quantised type holds its integers. Any other has real numbers already."""
        if not (self.tensor.quantisation and array.dtype.name == self.tensor.dtype):
            return array
        scale, zero_point = self.tensor.quantisation
        return np.asarray(np.float32(scale) * (array.astype(np.float32) - np.float32(zero_point)))

    def read(self, path: Path, role: str) -> Array:
        """A raw file has the tensor's own type."""
        is_raw = path.suffix.lower() != ".npy"
        spec = dataclasses.replace(self.spec, dtype=self.tensor.dtype) if is_raw else self.spec
        return self.real(tensors.read_users_file(path, spec, f"{role} {self.name}"))

    def dimension(self, axis: int) -> str:
        """The format gives a free axis no name, so it has that of its input and its number: `tokens_1`."""
        return re.sub(r"\W", "_", f"{self.name}_{axis}", flags=re.ASCII)

    def size_of(self, axis: int, sizes: Mapping[str, object]) -> int | None:
        size = sizes.get(self.dimension(axis), sizes.get(BATCH) if axis == 0 else None)
        return size if isinstance(size, int) and axis in self.tensor.free else None

    def unsized(self, sizes: Mapping[str, object]) -> list[int]:
        return [axis for axis in sorted(self.tensor.free) if self.size_of(axis, sizes) is None]

    def generated(self, sizes: Mapping[str, object], seed: int, index: int, whole_value: int) -> Array:
        """A quantised one covers its range."""
        shape = tuple(self.size_of(axis, sizes) or size for axis, size in enumerate(self.tensor.shape))
        array = tensors.generate(dataclasses.replace(self.spec, shape=shape), seed, index, whole_value)
        return np.asarray(np.interp(array, (0.05, 1), self.value_range)) if self.value_range else array


def check_sizes(inputs: Sequence[Port], sizes: Mapping[str, object]) -> None:
    free = [port.dimension(axis) for port in inputs for axis in sorted(port.tensor.free)]
    free += [BATCH] * any(0 in port.tensor.free for port in inputs)
    for name, size in sizes.items():
        if name not in free:
            raise InputError(
                f"The model has no free dimension '{name}'. {suggest(name, free) if free else 'Remove it.'}"
            )
        if not (isinstance(size, int) and size > 0):
            raise InputError(f"The free dimension {name} is given {size!r}. Give it a whole number above 0.")


def read_all(ports: Sequence[Port], paths: Sequence[Path], role: str) -> list[Array]:
    """Files that are all named as the ports are matched by name, and any others by their order."""
    if len(paths) != len(ports):
        raise InputError(
            f"The model's {role}s are {', '.join(port.name for port in ports)}, and the files for them number "
            f"{len(paths)}. Give one for each."
        )
    by_name = {path.stem: path for path in paths}
    if all(port.name in by_name for port in ports):
        paths = [by_name[port.name] for port in ports]
    return [port.read(path, role) for port, path in zip(ports, paths, strict=True)]
