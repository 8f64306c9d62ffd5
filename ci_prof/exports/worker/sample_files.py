"""Reads samples from a folder of .npz files, or from a function. ci_prof itself uses this too, so it needs no torch."""

import glob
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import functions
from .problems import ExportProblem

MOST_SAMPLES = 100_000
MOST_SAMPLE_BYTES = 2 << 30
_LABELS = ("label", "labels")
# What an export adds to the files that it hands on.
_NAME, _EAGER = "_name", "_eager"


@dataclass(frozen=True)
class RawSample:
    """`eager` has the eager model's outputs for each call."""

    name: str
    arrays: Mapping[str, NDArray[Any]]
    label: NDArray[Any] | None = None
    eager: list[list[NDArray[Any]]] = field(default_factory=list)

    def save(self, folder: Path, number: int) -> None:
        named = {**self.arrays, _NAME: np.array(self.name)} | ({} if self.label is None else {"label": self.label})
        named |= {f"{_EAGER}{call}.{at}": each for call, own in enumerate(self.eager) for at, each in enumerate(own)}
        folder.mkdir(exist_ok=True)
        with zipfile.ZipFile(folder / f"{number:07}.npz", "w") as archive:
            for key, array in named.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def read(origin: Mapping[str, str], key: str) -> Iterator[RawSample]:
    """`origin` has a `folder` or a `function`, which the config names under `key`."""
    if "folder" in origin:
        return in_folder(Path(origin["folder"]))
    return _yielded(origin["function"], key)


def in_folder(folder: Path) -> Iterator[RawSample]:
    """In the order of their names. Hidden files are left out."""
    # Path.rglob would leave linked folders out. A file that a link leads back to counts once.
    found = sorted(glob.glob("**/*.[nN][pP][zZ]", root_dir=folder, recursive=True), reverse=True)  # noqa: PTH207
    names = sorted({((folder / name).parent.resolve(), Path(name).name): Path(name) for name in found}.values())
    if not 0 < len(names) <= MOST_SAMPLES:
        raise ExportProblem(
            "misuse",
            f"The folder {folder.name} holds {len(names):,} .npz files. Save from 1 to {MOST_SAMPLES:,} samples there, "
            "each with numpy.savez.",
        )
    for name in names:
        arrays = _loaded(folder / name, name)
        eager: dict[str, list[NDArray[Any]]] = {}
        for key in [key for key in arrays if key.startswith(_EAGER)]:
            eager.setdefault(key.partition(".")[0], []).append(arrays.pop(key))
        label = _taken_label(arrays)
        yield RawSample(str(arrays.pop(_NAME, name.with_suffix("").as_posix())), arrays, label, list(eager.values()))


def _loaded(path: Path, name: Path) -> dict[str, NDArray[Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_SAMPLE_BYTES:
                raise ValueError("it holds more than 2 GiB")
        with np.load(path, allow_pickle=False) as stored:
            return {key: np.asarray(stored[key]) for key in stored.files}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        remedy = "Save its plain arrays with numpy.savez. If it is in Git LFS, run `git lfs pull`."
        raise ExportProblem("misuse", f"The sample {name} cannot be read: {str(error).rstrip('.')}. {remedy}") from None


def _taken_label(arrays: dict[str, NDArray[Any]]) -> NDArray[Any] | None:
    return next((arrays.pop(key) for key in _LABELS if key in arrays), None)


def _yielded(function: str, key: str) -> Iterator[RawSample]:
    """Each is the inputs, or a pair of those and a label. The inputs are one array, a list or a dictionary."""
    number = 0
    for number, item in enumerate(functions.find(function, key)(), 1):
        if number > MOST_SAMPLES:
            raise ExportProblem("misuse", f"{function} yields more than {MOST_SAMPLES:,} samples. Make it end sooner.")
        inputs, label = item if isinstance(item, tuple | list) and len(item) == 2 else (item, None)
        if not hasattr(inputs, "keys"):
            inputs = {f"arr_{at}": v for at, v in enumerate(inputs if isinstance(inputs, tuple | list) else [inputs])}
        arrays = {str(name): _array(value, function) for name, value in inputs.items() if name != "name"}
        label = _taken_label(arrays) if label is None else _array(label, function)
        yield RawSample(str(inputs.get("name", number)), arrays, label)
    if not number:
        raise ExportProblem("misuse", f"{function} yields no sample. Fix it.")


def _array(value: Any, function: str) -> NDArray[Any]:
    array = np.asarray(value.detach() if hasattr(value, "detach") else value)
    if array.dtype.kind == "O":
        raise ExportProblem("misuse", f"{function} yields a {type(value).__name__}, which is no array. Yield arrays.")
    return array
