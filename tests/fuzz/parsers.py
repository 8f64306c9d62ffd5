"""Each parser as a function of bytes, with inputs to start from. Only a CiProfError may come out of one."""

import json
import tempfile
from pathlib import Path

from ci_prof.config import cases, loader
from ci_prof.kit import reading, tables, validation
from ci_prof.records.comparison import Comparison
from ci_prof.records.plan import Plan
from ci_prof.records.results import CaseResult
from ci_prof.report import analysis, html, markdown, perfetto, telling
from ci_prof.runtimes import trace_files
from ci_prof.runtimes.executorch import observer_log, pte, xnnpack_log
from ci_prof.targets import linux, macos
from ci_prof.targets.adb import android
from ci_prof.traces import kleidiai, profile
from tests.support.cli import FIXTURES, PROJECT

STORED = FIXTURES / "format-1/run"
_VALUES = (None, 0, -1, 1, 1e-300, 1e300, 2**70, -100, "", "x", "`<|\n", [], {}, True, [0], "regressed", "portable")


def _with_file(name, read):
    def parse(data):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(data)
            read(Path(scratch, name))

    return parse


def _trace(path):
    spans = trace_files.spans_in(path, by_node=True)
    json.dumps(analysis.as_json(profile.of(spans.after(1))), allow_nan=False)
    list(tables.timeline("m", spans).rows)


def _program(path):
    pte.read_method(path, "forward", "m")
    pte.read_partitions(path, "forward")


def _config(path):
    config = loader.load(path)
    for case in cases.expand(config):
        cases.gates_of(case, config)


def _logs(data):
    text = data.decode(errors="replace")
    list(map(kleidiai.describe, xnnpack_log.registered(text)))
    observer_log.read(text)


def _device(data):
    text = data.decode(errors="replace")
    found = linux.parse_files(text)
    android.parse_conditions(text, text)
    linux.host_conditions(found), linux.clusters(found)
    linux.cpu_name(text), linux.cpu_features(text), linux.available_bytes(text)
    macos.describe(text, "15", 8, "darwin-arm64"), macos.conditions_from(text, text)


def _edited(path, data):
    """Each three bytes choose a place in the JSON and a value for it, since changed bytes alone seldom stay JSON."""
    document, places = json.loads(path.read_text()), []
    waiting = [document]
    for value in waiting:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        places += [(value, key) for key in keys]
        waiting += [value[key] for key in keys if isinstance(value[key], dict | list)]
    for at in range(0, min(len(data), 12) - 2, 3):
        holder, key = places[int.from_bytes(data[at : at + 2]) % len(places)]
        holder[key] = _VALUES[data[at + 2] % len(_VALUES)]
    return json.dumps(document)


def _show(comparison):
    markdown.render(comparison), html.render(comparison), perfetto.render(comparison)


def _result(data):
    result = CaseResult.parse(_edited(STORED / "cases/classifier/result.json", data), "result.json")
    _show(telling.comparison(Plan.load(STORED / "plan.json"), {"classifier": result}))


def _comparison(data):
    _show(Comparison.parse(_edited(PROJECT / "reports/regression.json", data), "comparison.json"))


def _kit_folder(path):
    path.with_name("metrics.json").write_bytes(path.read_bytes())
    runs = reading.runs_in(path.parent)
    list(validation.of_files(runs, written_by_kit=True)), list(validation.of_kernels(runs))


def _files(folder, pattern):
    return [path.read_bytes() for path in sorted(folder.glob(pattern))]


_KIT_CONFIG = b"""{"model": "m.pte",
"experiments": [{"name": "a", "runner_path": "r", "threads": [1, 2], "cpu_affinity": "f0"}]}"""
_MANIFEST = b"""{"results": [{"experiment": "on", "mode": "xnntrace", "metrics": {"kernel_rows": 1}, "artifacts": {
"xnntrace_log": {"path": "metrics.json"}, "kernel_csv": {"path": "x", "relative_path": "metrics.json"}}}]}"""
_LOG = b"""begin 0 Method::execute\nran 5\nbegin 1 DELEGATE_CALL\ntick\nran 9
kernel 2 kai_run_matmul_f32_f32p2vlx1_sme2_mopa\ntick
operator 1 Add (ND)\nend\nend\nUsing gemm microkernel 'xnn_pf32_gemm_32x32__neonsme2'"""
_DEVICE = b"""Thermal Status: 1\nCurrent temperatures from HAL:\nTemperature{mValue=41.0, mType=0, mName=cpu,
  level: 80\n  scale: 100
  temperature: 300\n  USB powered: true\n/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq:1800000
MemAvailable: 9 kB
/sys/class/thermal/thermal_zone0/temp:40000\n/sys/class/power_supply/BAT0/capacity:50\nCPU part : 0xd4\nFeatures : sme2
hw.optional.arm.FEAT_SME2: 1\nhw.perflevel0.logicalcpu: 4\ncom.apple.system.thermalpressurelevel 2\n 80%; charging"""

PARSERS = {
    "etdump": (_with_file("t.etdump", _trace), _files(FIXTURES, "traces/*.etdump")),
    "profile": (_with_file("t.json", _trace), _files(FIXTURES, "traces/*.json")),
    "litert": (_with_file("t.litert", _trace), _files(FIXTURES, "traces/*.litert")),
    "program": (_with_file("m.pte", _program), _files(PROJECT, "ci_prof/**/*.pte")),
    "config": (_with_file("c.yaml", _config), [*_files(PROJECT, "configs/[hlz]*.yaml"), _KIT_CONFIG]),
    "logs": (_logs, [_LOG]),
    "device": (_device, [_DEVICE]),
    "result": (_result, [b"abc", b"abcdef"]),
    "comparison": (_comparison, [b"abc", b"abcdef"]),
    "kit": (_with_file("manifest.json", _kit_folder), [_MANIFEST]),
}
