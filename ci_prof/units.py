"""Quantities as people write and read them."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

Unit = Literal["ns", "bytes", "count", "tokens/s", "%"]

DURATION_NS = {"ns": 1.0, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "m": 60e9, "min": 60e9, "h": 3600e9}
LONGEST_S = 7 * 24 * 3600
SIZE_BYTES = {"b": 1.0, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2.0**10, "mib": 2.0**20, "gib": 2.0**30}

CORE_KINDS = ("big", "little", "any")
MOST_CPUS = 1024

_QUANTITY = re.compile(r"\s*(\d{1,15}(?:\.\d*)?|\.\d+)\s*([^\W\d]+|%|)\s*")


def parse_percent(value: object) -> float:
    """`2%` and `2 %` are 2.0. A bare number is refused, since 0.02 could mean 2% or 0.02%."""
    return _parse(value, {"%": 1.0}, "a percentage", "2%")


def parse_duration_ns(value: object) -> float:
    return _parse(value, DURATION_NS, "a duration", "30ms, 5s or 10min")


def parse_size_bytes(value: object) -> float:
    return _parse(value, SIZE_BYTES, "a size", "500kB, 20MB or 1GiB")


def parse_rate(value: object) -> float:
    """`20/s` and `20 tokens/s`."""
    if not (
        (found := re.fullmatch(r"\s*(\d{1,9}(?:\.\d*)?)\s*(?:tok(?:ens?)?\s*)?/\s*s\s*", str(value), re.I))
        and float(found[1])
    ):
        raise ValueError(f"'{value}' is not a rate. Write a number above 0 with its unit, such as 20/s.")
    return float(found[1])


def _parse(value: object, scales: dict[str, float], what: str, example: str) -> float:
    match = _QUANTITY.fullmatch(str(value))
    if match and (scale := scales.get(match[2].lower())):
        return float(match[1]) * scale
    if _QUANTITY.fullmatch(str(value).lstrip(" -")) and str(value).lstrip().startswith("-"):
        raise ValueError(f"'{value}' is negative. Write {what} without a sign, such as {example}.")
    raise ValueError(f"'{value}' is not {what}. Write a number with its unit, such as {example}.")


def parse_cores(text: str) -> str:
    """`big`, `little`, `any`, or cores by number in the one form that `format_cpus` gives them."""
    return text.strip().lower() if text.strip().lower() in CORE_KINDS else format_cpus(parse_cpus(text))


def parse_cpus(text: str) -> tuple[int, ...]:
    """A list such as `0,4-7`, or a mask such as `0xf1`."""
    cpus: set[int] = set()
    if re.fullmatch(r"0x[0-9a-f]{1,256}", text.strip().lower()):
        cpus = {cpu for cpu in range(MOST_CPUS) if int(text, 16) >> cpu & 1}
    elif all(spans := [re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part) for part in text.split(",")]):
        cpus = {cpu for span in spans if span for cpu in range(int(span[1]), int(span[2] or span[1]) + 1)}
    if not cpus or max(cpus) >= MOST_CPUS:
        forms = "big, little, any, a list such as 0,4-7, or a mask such as 0xf0"
        raise ValueError(f"'{text}' names no cores. Write {forms}.")
    return tuple(sorted(cpus))


def format_cpus(cpus: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for cpu in sorted(cpus):
        if spans and spans[-1][1] == cpu - 1:
            spans[-1][1] = cpu
        else:
            spans.append([cpu, cpu])
    return ",".join(f"{first}-{last}" if last > first else str(first) for first, last in spans)


def parse_address(value: object) -> str:
    """A host alone gets adb's usual port."""
    found = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?", str(value).strip())
    if not found or not 0 < int(found[2] or 5555) < 65536:
        raise ValueError(f"'{value}' is not an address. Write HOST:PORT, such as 192.0.2.7:5555.")
    return f"{found[1]}:{int(found[2] or 5555)}"


def parse_host(value: object) -> str:
    split_host(text := str(value).strip().removeprefix("ssh://"))
    return text


def split_host(text: str) -> tuple[str | None, str, str | None]:
    """The user, the name and the port. None of them can be taken for a flag, or hold what a shell would read."""
    found = re.fullmatch(r"(?:(\w[\w.@-]*)@)?(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?", text, re.ASCII)
    if re.match(r"[^@/]*:.*@", text):
        raise ValueError("a host takes no password. Write USER@HOST:PORT, and log in with a key.")
    if not found or not 0 < int(found[3] or 22) < 65536:
        raise ValueError(f"'{text}' is not a host. Write USER@HOST:PORT, HOST alone, or a name from your ssh config.")
    return found[1], found[2].strip("[]"), found[3]


def format_quantity(value: float, unit: Unit) -> str:
    if unit == "count":
        return f"{value:,.0f}"
    if unit == "%":
        return f"{value:.{2 if 99 < value < 99.995 else 1}f}%"
    if unit == "tokens/s":
        return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f} tokens/s"
    scales = {"ns": (("s", 1e9), ("ms", 1e6), ("µs", 1e3)), "bytes": (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))}[unit]
    for name, scale in scales:
        if abs(value) >= scale * 0.9995:
            scaled = abs(value) / scale
            return f"{value / scale:.{0 if scaled >= 99.95 else 1 if scaled >= 9.995 else 2}f} {name}"
    return f"{value:.0f} {'ns' if unit == 'ns' else 'B'}"


def format_change(percent: float) -> str:
    digits = 0 if abs(percent) >= 100 else 1 if abs(percent) >= 3 else 2
    return f"{round(percent, digits) + 0.0:+,.{digits}f}%"


def format_points(points: float) -> str:
    return f"{format_change(points).removesuffix('%')} points"


def format_age(seconds: float) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60))
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("second", 1))
    return plural(max(0, int(seconds / size)), unit)


def format_isa(isa: str | None) -> str:
    return {"sme2": "SME2", "sme": "SME"}.get(isa or "", "Neon")


def listed(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"
