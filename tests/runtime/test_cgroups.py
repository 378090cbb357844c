"""Memory and threads keep to the control groups of the process, however those are laid out."""

import math
import os

import pytest

from lazytensor.runtime import cgroups, system

GIB = 2**30
SECOND = [("/", "sys fs", "cgroup2 cgroup2 rw,nsdelegate")]
FIRST = [
    ("/", "cpuset", "cgroup cgroup rw,cpuset"),
    ("/", "memory", "cgroup cgroup rw,memory"),
    ("/", "cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct"),
    ("/", "unified", "cgroup2 cgroup2 rw"),
]
JOB = "system.slice/slurmstepd.scope/job_7"
# Each is /proc/self/cgroup, the mounts, the files in those, and the caps on memory and CPUs.
LAYOUTS = {
    "a Slurm job": (
        f"0::/{JOB}/step_0/user/task_0",
        SECOND,
        {
            f"sys fs/{JOB}/step_0/user/task_0/memory.max": "max",
            f"sys fs/{JOB}/step_0/user/task_0/cpu.max": "max 100000",
            f"sys fs/{JOB}/step_0/user/memory.max": 8 * GIB,
            f"sys fs/{JOB}/memory.max": 4 * GIB,
            f"sys fs/{JOB}0/memory.max": GIB,
        },
        (4 * GIB, math.inf),
    ),
    "a systemd unit": (
        "0::/work.slice/fit:1.service",
        SECOND,
        {
            "sys fs/work.slice/fit:1.service/memory.high": GIB,
            "sys fs/work.slice/fit:1.service/memory.max": 2 * GIB,
            "sys fs/work.slice/fit:1.service/cpu.max": "400000 100000",
            "sys fs/work.slice/cpu.max": "75000 50000",
        },
        (GIB, 1.5),
    ),
    "a Slurm job under version 1": (
        "5:cpuset:/other\n4:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/slurm\n1:name=systemd:/\n0::/",
        FIRST,
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/slurm/job_7/memory.limit_in_bytes": 3 * GIB,
            "memory/other/memory.limit_in_bytes": GIB,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/slurm/cpu.cfs_quota_us": 200000,
            "cpu,cpuacct/slurm/cpu.cfs_period_us": 100000,
        },
        (3 * GIB, 2),
    ),
    "a container with a namespace": (
        "0::/",
        SECOND,
        {"sys fs/memory.max": GIB, "sys fs/cpu.max": "50000 100000", "memory.max": 1},
        (GIB, 0.5),
    ),
    "a container without one": (
        "4:memory:/docker/abc/inner",
        [
            ("/docker/abc", "memory", "cgroup cgroup ro,memory"),
            ("/docker/ab", "another", "cgroup cgroup ro,memory"),
        ],
        {
            "memory/memory.limit_in_bytes": 2 * GIB,
            "memory/inner/memory.limit_in_bytes": GIB,
            "another/memory.limit_in_bytes": 1,
        },
        (GIB, math.inf),
    ),
    "a mount from outside the namespace": (
        "0::/",
        [("/../..", "top", "cgroup2 none rw")],
        {"top/memory.max": GIB},
        (GIB, math.inf),
    ),
    "a process outside its namespace": (
        "0::/../sibling",
        SECOND,
        {"sys fs/memory.max": 1, "sibling/memory.max": 1},
        (math.inf, math.inf),
    ),
    "nothing mounted": (
        "0::/user.slice",
        [("/", "", "ext4 /dev/sda1 rw")],
        {},
        (math.inf, math.inf),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_ancestor_counts(layout, tmp_path):
    groups, mounts, files, expected = LAYOUTS[layout]
    lines = [
        " ".join(
            ["36 27 0:32", root, str(tmp_path / at).replace(" ", r"\040"), "rw shared:9 -", kind]
        )
        for root, at, kind in mounts
    ]
    for name, text in {**files, "self/cgroup": groups, "self/mountinfo": "\n".join(lines)}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (cgroups.memory_cap(tmp_path / "self"), cgroups.cpu_cap(tmp_path / "self")) == expected


def test_there_are_no_caps_without_proc(tmp_path):
    assert cgroups.memory_cap(tmp_path) == cgroups.cpu_cap(tmp_path) == math.inf


@pytest.mark.parametrize(("quota", "threads"), [(0.5, 1), (2.5, 3), (99, 8), (math.inf, 8)])
def test_threads_follow_the_quota_and_the_affinity(quota, threads, settings, monkeypatch):
    monkeypatch.delenv("LAZYTENSOR_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    monkeypatch.setattr(system, "_cpu_cap", lambda: quota)
    assert settings.threads == threads


def test_usable_memory_follows_the_cap(monkeypatch):
    monkeypatch.setattr(cgroups, "memory_cap", lambda: 12345)
    assert system.usable_memory() == 12345
