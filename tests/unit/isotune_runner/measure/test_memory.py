import pytest

from isotune_runner.measure.memory.error_messages import is_out_of_memory
from isotune_runner.measure.memory.host import HostMemory
from isotune_runner.measure.memory.monitor import MemoryWatch
from tests.support.sites import Cgroup

MIB = 2**20


@pytest.mark.parametrize(("version", "prefix"), [(1, "total_"), (2, "")])
def test_cached_files_count_as_room(tmp_path, version, prefix):
    cgroup = Cgroup(tmp_path, version, limit=1000, used=900)
    stat = f"{prefix}active_file 100\n{prefix}inactive_file 200\n{prefix}shmem 50\n"
    (cgroup.folder / "memory.stat").write_text(stat)
    cgroup.events.write_text("oom_kill_disable 0\noom_kill 3\n")
    [room] = cgroup.memory().rooms()
    assert (room.limit, room.left, cgroup.memory().kills()) == (1000, 400, 3)


@pytest.mark.parametrize(("version", "limit"), [(1, 9223372036854771712), (2, "max")])
def test_no_limit(tmp_path, version, limit):
    assert MemoryWatch(Cgroup(tmp_path, version, limit).memory()).spare() is None


@pytest.mark.parametrize(("used", "spare"), [(200, 700), (960, 20)])
def test_the_margin_leaves_room_in_a_nearly_full_container(tmp_path, used, spare):
    cgroup = Cgroup(tmp_path, limit=1000 * MIB, used=used * MIB)
    assert MemoryWatch(cgroup.memory()).spare() == spare * MIB


def test_the_machine_is_a_limit_too():
    room = HostMemory().rooms()[-1]
    assert (room.name, room.left > 0) == ("the machine's memory", True)


def test_out_of_memory_is_known_by_name_words_or_cause():
    like_cupys = type("OutOfMemoryError", (Exception,), {})
    wrapped = RuntimeError("a pool's worker failed")
    wrapped.__cause__ = MemoryError()
    assert all(
        map(is_out_of_memory, [like_cupys(), wrapped, OSError(12, "Cannot allocate memory")])
    )
    assert not is_out_of_memory(RuntimeError("out of resource: shared memory"))
