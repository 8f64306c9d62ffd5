"""What a program or a library was built for and needs, by its headers."""

import contextlib
import os
import re
from pathlib import Path

_ELF_MACHINES = {62: "x86_64", 183: "aarch64"}
_HEADER_BYTES = 1 << 16
_THIN_ARCHIVE = b"!<thin>\n"
_NAME_TABLE = re.compile(rb"// {46}(\d+) *`\n")


def platform_of(path: Path) -> str | None:
    """None for a script, or anything else that does not say."""
    try:
        with path.open("rb") as stream:
            header = stream.read(_HEADER_BYTES)
    except OSError:
        return None
    if header.startswith((b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")):
        return "darwin-arm64"
    if not header.startswith(b"\x7fELF") or not (machine := _ELF_MACHINES.get(int.from_bytes(header[18:20], "little"))):
        return None
    # The NDK leaves a note of this name in all that it links.
    if b"/system/bin/linker" in header or b"\x01\0\0\0Android\0" in header:
        return "android-arm64" if machine == "aarch64" else "android-x86_64"
    return f"linux-{machine}"


def soname_of(library: Path) -> str | None:
    """The name under which a program that links an ELF library asks for it."""
    return next(iter(_dynamic_texts(library, "soname")), None)


def libraries_on_own_path(binary: Path) -> list[Path]:
    """Those that an ELF file needs, and finds in the folders that it names for the loader."""
    written = ":".join([*_dynamic_texts(binary, "rpath"), *_dynamic_texts(binary, "runpath")])
    written = written.replace("${ORIGIN}", "$ORIGIN")
    folders = [Path(each.replace("$ORIGIN", str(binary.parent))) for each in written.split(":") if each]
    places = (folder / name for name in _dynamic_texts(binary, "needed") for folder in folders)
    return list(filter(os.path.isfile, places))


def members_outside(archive: Path) -> list[Path]:
    """A thin archive, as Meson makes, holds only the paths of its objects."""
    with archive.open("rb") as stream:
        content = stream.read() if stream.read(len(_THIN_ARCHIVE)) == _THIN_ARCHIVE else b""
    table = _NAME_TABLE.search(content)
    names = content[table.end() :][: int(table[1])].split(b"/\n")[:-1] if table else []
    return [path for name in names if (path := archive.parent / os.fsdecode(name)).is_file()]


def _dynamic_texts(binary: Path, kind: str) -> list[str]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with contextlib.suppress(ELFError), binary.open("rb") as stream:
        segments = ELFFile(stream).iter_segments("PT_DYNAMIC")
        return [str(getattr(tag, kind)) for each in segments for tag in each.iter_tags(f"DT_{kind.upper()}")]
    return []
