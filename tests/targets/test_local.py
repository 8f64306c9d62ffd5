from ci_prof.targets import linux, local


def test_arm_cores_are_named_by_their_parts():
    cpuinfo = "".join(f"processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n" for part in ("0xd81", "0xd80"))
    assert linux.cpu_name(cpuinfo) == "Arm CPU (implementer 0x41, part 0xd80+0xd81)"


def test_generations_that_share_a_name_are_told_apart():
    assert (
        linux.cpu_name("cpu family\t: 25\nmodel\t\t: 17\nmodel name\t: AMD EPYC\n") == "AMD EPYC (family 25, model 17)"
    )


def test_free_memory_is_the_less_of_the_machines_and_the_containers(tmp_path):
    assert local.free_memory_bytes(tmp_path) is None
    for folder in ("proc", "sys/fs/cgroup"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "proc/meminfo").write_text("MemTotal: 9000 kB\nMemAvailable:    8000 kB\n")
    (tmp_path / "sys/fs/cgroup/memory.stat").write_text("anon 1000\nfile 4000\n")
    (tmp_path / "sys/fs/cgroup/memory.max").write_text("max\n")
    assert local.free_memory_bytes(tmp_path) == 8000 * 1024
    (tmp_path / "sys/fs/cgroup/memory.max").write_text("5000\n")
    assert local.free_memory_bytes(tmp_path) == 4000
