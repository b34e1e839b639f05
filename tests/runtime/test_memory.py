"""The memory guard under the limits of containers, SLURM and systemd."""

import pytest

import robustsparse as rs
from robustsparse.runtime import memory

MB = 10**6
OWN = "slurm/job_7/step_0"
# The process's groups, their folder, the limit's file, no limit, and the statistics.
VERSIONS = {
    "v1": (
        f"5:cpu,cpuacct:/\n4:memory:/{OWN}\n0::/\n",
        "memory",
        "memory.limit_in_bytes",
        9223372036854771712,
        f"rss 0\ntotal_cache {70 * MB}\ntotal_rss {20 * MB}\n",
    ),
    "v2": (
        f"0::/{OWN}\n",
        "",
        "memory.max",
        "max",
        f"anon {20 * MB}\nfile {70 * MB}\n",
    ),
}


@pytest.fixture(params=VERSIONS)
def limit_group(request, tmp_path, monkeypatch):
    """Return a function that gives one group 100 MB, of which 20 are in use."""
    listing, mount, limit_file, unlimited, statistics = VERSIONS[request.param]
    (tmp_path / "cgroup").write_text(listing)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)

    def limit(limited, visible=("", "slurm", "slurm/job_7", OWN, "slurm/job_8")):
        for group in visible:
            folder = tmp_path / mount / group
            folder.mkdir(parents=True, exist_ok=True)
            size = 100 * MB if group == limited else unlimited
            (folder / limit_file).write_text(f"{size}\n")
            (folder / "memory.stat").write_text(statistics)

    return limit


def ask_for_90_mb():
    memory.require_room(112_500, 100, "The formula")


@pytest.mark.parametrize("group", ["", "slurm/job_7", OWN])
def test_a_limit_on_the_own_group_or_an_ancestor_counts(limit_group, group):
    limit_group(group)

    with pytest.raises(rs.DesignTooLargeError, match="90 MB where 80 MB"):
        ask_for_90_mb()


def test_a_container_may_see_its_own_group_as_the_root(limit_group):
    limit_group("", visible=[""])

    with pytest.raises(rs.DesignTooLargeError, match="where 80 MB"):
        ask_for_90_mb()


def test_another_jobs_limit_does_not_count(limit_group):
    limit_group("slurm/job_8")

    assert memory._free_bytes() > 100 * MB


def test_a_system_without_control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "absent")

    assert memory._free_bytes() > 100 * MB
