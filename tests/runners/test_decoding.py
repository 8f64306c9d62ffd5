"""What the counter makes of an instruction, checked with the cross compiler's assembler and disassembler."""

import re
import subprocess
from array import array

import pytest
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ci_prof.runners.compiling import SOURCES
from ci_prof.runtimes.onnxruntime import library
from ci_prof.tools import compiler

DECODER = """
#include <cstdio>
#include "a64.h"
int main() {
  for (unsigned word; std::scanf("%x", &word) == 1;) {
    const auto effect = ci_prof::a64::decode({word}, true, 64, 16);
    std::printf("%u %u %d\\n", effect.multiplies, effect.bytes, effect.stores);
  }
}
"""
# With vectors of 64 bytes: the multiplies, and the bytes that are moved.
KNOWN = {
    "fmadd s0, s1, s2, s3": (1, 0),
    "fmla v0.4s, v1.4s, v2.s[1]": (4, 0),
    "fmla v0.8h, v1.8h, v2.8h": (8, 0),
    "fmul v0.2d, v1.2d, v2.2d": (2, 0),
    "fadd v0.4s, v1.4s, v2.4s": (0, 0),
    "sdot v0.4s, v1.16b, v2.4b[0]": (16, 0),
    "smmla v0.4s, v1.16b, v2.16b": (32, 0),
    "smlal2 v0.4s, v1.8h, v2.h[3]": (4, 0),
    "fmla z0.s, p0/m, z1.s, z2.s": (16, 0),
    "fmlal v0.4s, v1.4h, v2.4h": (4, 0),
    "fmlal2 v0.4s, v1.4h, v2.h[1]": (4, 0),
    "fmlalb z0.s, z1.h, z2.h[1]": (16, 0),
    "fdot z0.s, z1.h, z2.h[1]": (32, 0),
    "fmopa za0.s, p0/m, p1/m, z0.s, z1.s": (256, 0),
    "fmopa za0.s, p0/m, p1/m, z0.h, z1.h": (512, 0),
    "smopa za0.s, p0/m, p1/m, z0.b, z1.b": (1024, 0),
    "fmla za.s[w8, 0, vgx4], {z0.s-z3.s}, z4.s[0]": (64, 0),
    "fdot za.s[w8, 0, vgx4], {z0.h-z3.h}, z4.h[0]": (128, 0),
    "sdot za.s[w8, 0, vgx4], {z0.b-z3.b}, z4.b[0]": (256, 0),
    "ldrb w0, [x1]": (0, 1),
    "ldp q0, q1, [x0], #32": (0, 32),
    "ld1 {v0.4s-v3.4s}, [x0]": (0, 64),
    "ld1r {v0.4s}, [x0]": (0, 4),
    "st1 {v0.h}[2], [x0]": (0, 2),
    "prfm pldl1keep, [x0]": (0, 0),
    "ld1w {z0.s}, p0/z, [x0]": (0, 64),
    "ld1sb {z0.s}, p0/z, [x0]": (0, 16),
    "ld1rqw {z0.s}, p0/z, [x0]": (0, 16),
    "st1b {z0.s}, p0, [x0]": (0, 16),
    "ld1w {z0.s-z3.s}, pn8/z, [x0]": (0, 256),
    "st1w {za0h.s[w12, 0]}, p0, [x0]": (0, 64),
}
MULTIPLIES = re.compile(
    r"(b?f(n?m(l[as](l[2bt]?)?|ad|add|sb|sub|ul)|dot|mopa|mmla)|(s|u|us|su)(dot|mopa|mmla)|ml[as]|mad|msb|[su]m(ull|l[as]l)2?)"
)


def tool(name, *arguments):
    argv = [compiler.find_cross().argv[0].replace("g++", name), *arguments]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def distinct_words(path):
    """In the order in which they first come."""
    with path.open("rb") as stream:
        code = [each.data() for each in ELFFile(stream).iter_sections() if each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
    return array("I", dict.fromkeys(array("I", b"".join(code)))).tobytes()


@pytest.fixture(scope="module")
def decoded(fetched, tmp_path_factory):
    """Each distinct instruction of a file, with its multiplies, its bytes, and whether it stores."""
    folder = tmp_path_factory.mktemp("decoder")
    (folder / "main.cpp").write_text(DECODER)
    compiler.find().compile([f"-I{SOURCES}", folder / "main.cpp", f"-o{folder / 'decode'}"])

    def decode(path):
        (folder / "distinct").write_bytes(distinct_words(path))
        listing = tool("objdump", "-D", "-b", "binary", "-m", "aarch64", folder / "distinct")
        listed = dict(re.findall(r":\t([0-9a-f]{8}) \t(\w.*)", listing))
        lines = subprocess.run(folder / "decode", input=" ".join(listed), capture_output=True, text=True).stdout
        return [(text, *map(int, line.split())) for text, line in zip(listed.values(), lines.splitlines(), strict=True)]

    return decode


def test_multiplies_and_bytes_follow_from_the_encoding(decoded, tmp_path):
    (tmp_path / "known.s").write_text("\n".join([*KNOWN, ""]))
    tool("as", "-march=armv9.2-a+sme2+fp16fml", tmp_path / "known.s", "-o", tmp_path / "known.o")
    assert dict(zip(KNOWN, (tuple(each[1:3]) for each in decoded(tmp_path / "known.o")), strict=True)) == KNOWN


@pytest.mark.parametrize("runtime", ["executorch", "onnxruntime"])
def test_every_instruction_of_a_runtime_is_read_as_the_disassembler_reads_it(runtime, decoded, arm_bundle):
    wrong, ort = {}, library.library_of(library.DEFAULT_VERSION, "linux-aarch64")
    instructions = decoded(arm_bundle / "libexecutorch_backend_xnnpack.so" if runtime == "executorch" else ort)
    for text, multiplies, moved, stores in instructions:
        name = text.split()[0]
        accesses = name.startswith(("ld", "st", "cas", "swp"))
        # Integer products outside the vector units compute addresses.
        is_product = MULTIPLIES.fullmatch(name) and not re.match(r"\w+\t[xw]\d", text)
        expected = (bool(is_product), accesses, stores if name.startswith("cas") else name.startswith("st"))
        if (bool(multiplies), bool(moved), bool(moved and stores)) != expected:
            wrong[name] = text
    assert len(instructions) > 100_000
    assert not wrong, "\n".join(wrong.values())
