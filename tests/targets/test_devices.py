import os
from types import SimpleNamespace

import pytest

from ci_prof import process, units
from ci_prof.config import cases, loader
from ci_prof.errors import ConfigError, DeviceError, InputError, TuningError
from ci_prof.measure.monitor import Monitor
from ci_prof.process import Finished
from ci_prof.records.devices import Cluster, Conditions, Tuning
from ci_prof.targets import clocks, cores, leases, ledger, linux, macos, signals, tuning
from ci_prof.targets.adb import android
from ci_prof.targets.linux import parse_files
from tests.support import records
from tests.support.cli import FIXTURES, ci_prof

CLUSTERS = (Cluster(cpus=(0, 1, 2, 3)), Cluster(cpus=(4, 5, 6)), Cluster(cpus=(7,)))
PHONE = records.ENVIRONMENT.replace(clusters=CLUSTERS)


@pytest.mark.parametrize(
    ("written", "threads", "chosen"),
    [
        ("big", 1, (7,)),
        ("BIG", 4, (4, 5, 6, 7)),
        ("little", 2, (0, 1)),
        ("any", 2, ()),
        ("0xC1", 1, (0, 6, 7)),
        ("5, 4", 2, (4, 5)),
    ],
)
def test_cores_by_kind_list_or_mask(written, threads, chosen):
    assert cores.choose(units.parse_cores(written), threads, PHONE) == chosen


@pytest.mark.parametrize(
    ("written", "threads", "device", "problem"),
    [
        ("7-8", 1, PHONE, "has no core 8"),
        ("7", 2, PHONE, "2 threads would share 1 core"),
        ("big", 1, records.ENVIRONMENT, "does not say which cores are big"),
    ],
)
def test_cores_that_cannot_be_had_are_refused(written, threads, device, problem):
    with pytest.raises(InputError, match=problem):
        cores.choose(written, threads, device)


def captured(name):
    return (FIXTURES / "devices" / name).read_text()


def phone_like(name):
    clusters = linux.clusters(parse_files(captured(f"{name}.sysfs.txt")))
    return records.ENVIRONMENT.replace(platform="android-arm64", cores=8, clusters=clusters)


@pytest.mark.parametrize("written", [None, "big"])
@pytest.mark.parametrize(
    ("name", "threads", "chosen"),
    [("two-primes", 1, (7,)), ("two-primes", 3, (5, 6, 7)), ("d9500", 2, (6, 7)), ("d9500", 5, (3, 4, 5, 6, 7))],
)
def test_a_phone_gets_exactly_as_many_of_its_fastest_cores_as_there_are_threads(written, name, threads, chosen):
    assert cores.choose(written, threads, phone_like(name)) == chosen


def test_the_default_cores_are_never_refused_and_a_host_has_none():
    assert cores.choose(None, 2, phone_like("d9500").replace(clusters=())) == (6, 7)
    assert cores.choose(None, 16, phone_like("d9500")) == tuple(range(8))
    assert cores.choose(None, 1, PHONE) == ()


def test_clocks_that_are_capped_at_thermal_status_0_are_noted():
    files = parse_files(captured("capped-at-status-0.sysfs.txt"))
    now = linux.with_clocks(android.parse_conditions(captured("capped-at-status-0.thermal.txt"), ""), files)
    assert now.thermal_status == 0
    assert "capped at 76% and 80% of their highest (cores 0 and 4)" in clocks.caps_note(
        linux.clusters(files), [now.caps_khz]
    )
    assert clocks.caps_note(linux.clusters(files), [{"cpu0": 1785600}]) is None


def test_without_a_conductor_the_caps_around_a_launch_tell_whether_one_fell():
    caps = iter([{"cpu4": 9, "cpu7": 9}, {"cpu4": 9, "cpu7": 8}, {"cpu4": 9, "cpu7": 8}, {"cpu4": 7, "cpu7": 8}])
    watch = Monitor(lambda: Conditions(caps_khz=next(caps)), limit_s=60, environment=PHONE, cpus=(7,))
    watch.wait_until_ready()
    watch.steady(dict)
    assert [launch.discarded for launch in watch.launches] == [True, False]


def test_vendors_formats_are_read():
    now = android.parse_conditions("", captured("oplus.battery.txt"))
    assert (now.battery_pct, now.battery_c, now.charging) == (87, 32.5, True)
    assert linux.highest_level(linux.cpu_features(captured("d9500.cpuinfo.txt"))) == "sme2"
    assert macos.describe(captured("m4.sysctl.txt"), "15.5", 10, "darwin-arm64").isa == "sme2"


def test_a_mac_whose_sysctl_says_nothing_is_not_taken_for_a_neon_one():
    with pytest.raises(DeviceError, match="sysctl said nothing"):
        macos.describe("", "15.5", 10, "darwin-arm64")


def test_a_phones_signals_keep_their_meaning_on_a_mac(monkeypatch):
    monkeypatch.setattr(signals, "signal", SimpleNamespace(SIGBUS=10, SIGSYS=12))
    endings = map(process.ending_from_shell, (135, 159, 139, 7, 255))
    assert [signals.as_on_this_host(ending, "android-arm64") for ending in endings] == [-10, -12, -11, 7, 255]


def test_a_macs_signals_keep_their_meaning_on_linux(monkeypatch):
    monkeypatch.setattr(signals, "signal", SimpleNamespace(SIGBUS=7, SIGSYS=31))
    assert [signals.as_on_this_host(ending, "darwin-arm64") for ending in (-10, -12, -7, 10)] == [-7, -31, -7, 10]


def test_the_runner_refuses_a_set_of_cores_that_the_system_would_narrow(models):
    some = f"{min(os.sched_getaffinity(0))},1000"
    failed = ci_prof("compare", models / "fast.pte", models / "fast.pte", "--cores", some, "--json")
    assert (failed.case["verdict"], "core" in failed.case["reason"]) == ("failed", True)


@pytest.mark.parametrize(("written", "case_id"), [("0xf0", "cpu4-7"), ("7", "cpu7"), ("[0, 4, 5]", "cpu0_4-5")])
def test_a_mask_and_a_serial_need_no_quotes(written, case_id, tmp_path):
    path = tmp_path / "ci_prof.yaml"
    path.write_text(f"models: {{m: 'zoo:linear'}}\ntargets:\n  p: {{kind: adb, serial: 0123e5, cores: {written}}}")
    config = loader.load(path)
    assert ([case.id for case in cases.expand(config)], config.targets["p"].serial) == ([f"m.p.{case_id}"], "0123e5")


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ("{serial: A}", "goes with `kind: adb`"),
        ("{kind: adb, cores: huge}", "names no cores"),
        ("{kind: adb, remote-device: 'a b'}", "is not an address"),
        ("{tuning: {fixed-performance: true}}", "only Android"),
    ],
)
def test_keys_that_do_not_fit_a_target_are_named(target, problem, tmp_path):
    (tmp_path / "ci_prof.yaml").write_text(f"models: {{m: 'zoo:linear'}}\ntargets:\n  p: {target}")
    with pytest.raises(ConfigError, match=f"ci_prof.yaml:3.*{problem}"):
        loader.load(tmp_path / "ci_prof.yaml")


def test_clusters_of_one_clock_are_told_apart_by_their_capacity():
    files = {f"{linux.CPUS}/cpu{cpu}/cpufreq/cpuinfo_max_freq": "2000000" for cpu in range(11)}
    files |= {f"{linux.CPUS}/cpu{cpu}/cpu_capacity": "1024" if cpu < 2 else "300" for cpu in range(11)}
    assert [cluster.cpus for cluster in linux.clusters(files)] == [tuple(range(2, 11)), (0, 1)]


def test_linux_is_throttled_when_a_cpu_cooling_device_is_on():
    thermal = {"thermal_zone0/type": "soc", "thermal_zone0/temp": "81250", "cooling_device0/type": "pwm-fan"}
    thermal |= {"cooling_device0/cur_state": "3", "cooling_device1/type": "cpufreq-cpu4"}

    def read(**more):
        files = thermal | {f"cooling_device1/{name}": value for name, value in more.items()}
        return linux.host_conditions({f"/sys/class/thermal/{name}": text for name, text in files.items()})

    assert [each.thermal_status for each in (read(), read(cur_state="0"), read(cur_state="2"))] == [None, 0, 1]
    assert read().temperatures_c == {"soc (thermal_zone0)": 81.25}


@pytest.mark.parametrize(
    ("thermal", "battery"),
    [
        ("Can't find service: thermalservice", ""),
        ("Thermal Status: 0\nHAL Ready: false", "  present: false\n  level: 0\n  temperature: 0"),
        ("IsStatusOverride: true\nThermal Status: 0", "  (UPDATES STOPPED -- use 'reset' to restart)\n  level: 100"),
    ],
)
def test_an_answer_that_android_only_makes_up_is_unknown(thermal, battery):
    assert android.parse_conditions(thermal, battery) == Conditions()


def test_a_mac_is_described_from_sysctl_and_pmset():
    sysctl = "machdep.cpu.brand_string: Apple M4\nkern.osversion: 24B83\nhw.optional.arm.FEAT_SME2: 1\n"
    sysctl += "hw.optional.arm.FEAT_SVE: 0\nhw.perflevel0.logicalcpu: 4\nhw.perflevel1.logicalcpu: 6\n"
    mac = macos.describe(sysctl, "15.1", 10, "darwin-arm64")
    assert (mac.isa, mac.features, mac.os_build, mac.clusters[-1].cpus) == ("sme2", ("sme2",), "24B83", (6, 7, 8, 9))
    power = "Now drawing from 'Battery Power'\n -InternalBattery-0 (id=1)\t63%; discharging"
    now = macos.conditions_from("com.apple.system.thermalpressurelevel 2", power)
    assert (now.thermal_status, now.battery_pct, now.charging) == (2, 63, False)


def test_this_machine_is_leased_too(models, tmp_path):
    config = f"models: {{m: {{pte: {models}/fast.pte}}}}\ntargets: {{local: {{waits: {{lease: 0.2s}}}}}}"
    (tmp_path / "ci_prof.yaml").write_text(config)
    with leases.waited_for("this machine", 1):
        refused = ci_prof("run", "--json", cwd=tmp_path, code=3).case
    assert f"this machine (held by process {os.getpid()}" in refused["reason"]


class Stubborn:
    """A machine whose governor stays as it is."""

    name, root_commands = "board", ()

    def __init__(self):
        self.commands = []

    def sh(self, command):
        self.commands.append(command)
        return Finished(0, "0", "")

    def read(self, _):
        return {f"{linux.CPUS}/cpu0/cpufreq/scaling_governor": "schedutil"}


def test_a_setting_that_does_not_read_back_is_an_error():
    with pytest.raises(TuningError, match="reads schedutil after it was set to performance"):
        tuning.applied(Stubborn(), ledger.Tuned("board"), Tuning(governor="performance")).__enter__()
    assert ledger.read("board", "tuning") == []


def test_the_ledger_cannot_make_root_write_any_other_file():
    ledger.write("board", "tuning", [["/etc/passwd", "x"]])
    with tuning.applied(machine := Stubborn(), ledger.Tuned("board"), Tuning()):
        assert machine.commands == []


def test_settings_from_before_a_restart_are_forgotten():
    governor = [f"{linux.CPUS}/cpu0/cpufreq/scaling_governor", "powersave"]
    ledger.write("board", "tuning", [["/proc/sys/kernel/random/boot_id", "earlier"], governor])
    with tuning.applied(machine := Stubborn(), ledger.Tuned("board"), Tuning()):
        assert (machine.commands, ledger.read("board", "tuning")) == ([], [])


def test_a_reading_with_a_control_character_is_no_number():
    assert [linux.number(text) for text in (" 4\n", "-4", "\x1d4", "")] == [4, -4, None, None]
