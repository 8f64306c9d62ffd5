"""The flags that several commands share. Their names are the fields of pipeline.options.Options."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from ci_prof import units
from ci_prof.errors import suggest

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
MOST_THREADS = 256
ISA_LEVELS = ("sme2", "sme", "neon", "native")


class _Quantity(click.ParamType[float]):
    """A flag's name says its unit, so unlike in the config, a bare number will do."""

    def __init__(self, name: str, unit: str, parse: Callable[[str], float], least: float, most: float) -> None:
        self.name, self.unit, self.parse, self.least, self.most = name, unit, parse, least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        try:
            number = self.parse(text + self.unit if text[-1:].isdigit() else text)
        except ValueError as error:
            self.fail(str(error).replace(f"{text}{self.unit}'", f"{text}'"), param, ctx)
        if not self.least <= number <= self.most:
            self.fail(f"'{text}' is out of range. Choose from {self.least:g}{self.unit} to {self.most:g}{self.unit}.")
        return number


PERCENT = _Quantity("percent", "%", units.parse_percent, 0, math.inf)
DURATION = _Quantity("duration", "s", lambda text: units.parse_duration_ns(text) / 1e9, 0.001, units.LONGEST_S)


def _thread_counts(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> tuple[int, ...]:
    words = [word.strip() for value in values for word in value.split(",")]
    if not all(word.isdecimal() and 1 <= int(word) <= MOST_THREADS for word in words):
        raise click.BadParameter(f"Give whole numbers from 1 to {MOST_THREADS}, such as 1,4.")
    return tuple(map(int, words))


def _isa_levels(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    words = tuple(word.strip().lower() for value in values for word in value.split(","))
    for word in words:
        if word not in ISA_LEVELS:
            raise click.BadParameter(f"'{word}' is no ISA level. {suggest(word, ISA_LEVELS)}")
    return words


def _sizes(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> dict[str, int]:
    pairs = [re.fullmatch(r"(.+)[=:](\d{1,9})", value) for value in values]
    if not all(pairs):
        raise click.BadParameter("Give a name and a whole number, such as batch=4.")
    return {pair[1]: int(pair[2]) for pair in filter(None, pairs)}


def _parsed(parse: Callable[[str], str]) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def callback(_ctx: click.Context, _param: click.Parameter, value: str | None) -> str | None:
        try:
            return None if value is None else parse(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on standard output.")
config_option = click.option("--config", type=PATH, metavar="FILE", help="[default: the nearest ci_prof.yaml]")
suite_option = click.option("--suite", metavar="NAME", help="Only the cases of this suite of the config.")
base_options = together(
    click.option("--base", metavar="REF", help="The git commit, branch or tag to compare with."),
    click.option("--stored", is_flag=True, help="Compare with the base's stored baselines, and do not measure it."),
    suite_option,
)
only_option = click.option(
    "--only", multiple=True, metavar="PATTERN", help="A case id, a model's or runner's name, or a glob. Repeatable."
)
target_option = click.option(
    "--target", metavar="NAME", help="Only this target. Each kind, such as `qemu` or `adb`, is also a target."
)
threads_option = click.option(
    "--threads", multiple=True, callback=_thread_counts, metavar="N,...", help="Thread counts."
)
isa_option = click.option(
    "--isa", multiple=True, callback=_isa_levels, metavar="LEVEL,...", help="ISA levels: sme2, sme, neon or native."
)
timeout_option = click.option("--timeout", "timeout_s", type=DURATION, help="How long one load or inference may take.")
method_option = click.option(
    "--method", default="forward", show_default=True, metavar="NAME", help="The method to run."
)
backend_option = click.option(
    "--backend",
    metavar="NAME",
    help="The delegate, such as vulkan or webgpu. A .pte needs none, since it holds its own.",
)
input_option = click.option(
    "--input", "inputs", type=PATH, multiple=True, help="A .npy or raw file for each tensor input."
)
data_option = click.option(
    "--data", type=PATH, multiple=True, help="External weights (.ptd) of MODEL.  [default: the one beside it]"
)
budget_option = click.option(
    "--budget", "budget_s", type=DURATION, help="The time to spend measuring each case, such as 30s."
)
threshold_option = click.option(
    "--threshold", "threshold_pct", type=PERCENT, help="The smallest slowdown that fails, in percent.  [default: 2]"
)
python_option = click.option("--python", metavar="INTERPRETER", help="The Python that exports.  [default: ci_prof's]")
output_option = click.option("--output", type=PATH, metavar="DIR", help="The run folder.  [default: one in the cache]")


class WithRuntimeFlags(click.Command):
    """It has a flag for each runtime, and gets those that were given as `releases`.

    They are added on first use, since the runtimes take too long to import for `ci_prof --help`.
    """

    @functools.cached_property
    def _flags(self) -> list[click.Parameter]:
        from ci_prof.runtimes import RUNTIMES

        def collect(context: click.Context, flag: click.Parameter, value: str | None) -> None:
            context.params.setdefault("releases", {}).update({flag.name: value} if value else {})

        common: dict[str, Any] = {"metavar": "VERSION", "expose_value": False, "callback": collect}
        return [
            click.Option([f"--{name}"], help=f"The {each.title} release of the runner.", **common)
            for name, each in RUNTIMES.items()
        ]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        *own, help_flag = super().get_params(ctx)
        return [*own, *self._flags, help_flag]


dim_option = click.option(
    "--dim",
    "dims",
    multiple=True,
    callback=_sizes,
    metavar="NAME=SIZE",
    help="A free dimension of an .onnx or a .tflite, or a size of a model that is exported by name. Repeatable.",
)

device_options = together(
    target_option,
    click.option("--serial", metavar="SERIAL", help="The phone to use, as `adb devices` lists it."),
    click.option(
        "--remote-device", metavar="HOST:PORT", callback=_parsed(units.parse_address), help="A phone to connect to."
    ),
    click.option(
        "--ssh", metavar="HOST", callback=_parsed(units.parse_host), help="A machine: USER@HOST:PORT, or its name."
    ),
    click.option(
        "--cores", metavar="CORES", callback=_parsed(units.parse_cores), help="big, little, any, 4-7 or 0xf0."
    ),
)
emulating_options = together(
    click.option(
        "--max-time",
        "max_time_s",
        type=DURATION,
        help="The time limit for emulating one model. Also asks for its outputs.",
    ),
    click.option(
        "--profile",
        "profiles",
        multiple=True,
        metavar="NAME|FILE",
        help="The processor to estimate times for, such as m4. Repeatable.",
    ),
)
measuring_options = together(
    only_option,
    device_options,
    threads_option,
    isa_option,
    threshold_option,
    budget_option,
    timeout_option,
    emulating_options,
    click.option(
        "--pairing", type=click.Choice(["auto", "lockstep", "process-pairs"]), help="How base and head take turns."
    ),
    click.option("--report-only", is_flag=True, help="Exit with 0 whatever the verdict."),
)
exporting_options = together(
    python_option,
    click.option(
        "--no-cache", "use_cache", flag_value=False, default=True, help="Export and emulate again, even if cached."
    ),
)
