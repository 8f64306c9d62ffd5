"""A copy of the action and a wheel of this ci_prof, for a repository that has nowhere to fetch them from."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

import ci_prof
from ci_prof.errors import SetupError

PACKAGE = Path(ci_prof.__file__).parent
_WHEEL = "Wheel-Version: 1.0\nGenerator: ci_prof\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# Python's usual .gitignore hides wheels, Git LFS would leave a pointer, and Windows would change line ends.
_FOR_GIT = {".gitignore": b"!*.whl\n", ".gitattributes": b"*.sh text eol=lf\n*.whl binary !filter\n"}


def copy() -> dict[str, bytes]:
    return shipped("action") | {f"ci_prof-{ci_prof.__version__}-py3-none-any.whl": _wheel()} | _FOR_GIT


def installed() -> metadata.Distribution:
    try:
        return metadata.distribution("ci_prof")
    except metadata.PackageNotFoundError:
        raise SetupError("`init` needs ci_prof to be installed. Run `pip install PATH/TO/ci_prof` first.") from None


def shipped(name: str) -> dict[str, bytes]:
    """The files of a folder that a wheel has inside the package, and a checkout beside it."""
    return _files_in(next(folder for folder in (PACKAGE / name, PACKAGE.parent / name) if folder.is_dir()))


def _files_in(folder: Path) -> dict[str, bytes]:
    paths = (
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.relative_to(folder).parts
    )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _wheel() -> bytes:
    """From the installed files, which needs no sources and no network. The same files give the same bytes."""
    distribution = installed()
    parts = {"ci_prof": _files_in(PACKAGE), "ci_prof/action": shipped("action"), "ci_prof/skills": shipped("skills")}
    contents = {f"{folder}/{name}": content for folder, own in parts.items() for name, content in own.items()}
    info = f"ci_prof-{ci_prof.__version__}.dist-info"
    contents |= {
        f"{info}/{name}": (distribution.read_text(name) or "").encode()
        for name in ("METADATA", "entry_points.txt", "licenses/LICENSE")
    }
    contents[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in sorted(contents.items())]
    contents[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(contents.items(), key=lambda item: (item[0].startswith(info), item[0])):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
