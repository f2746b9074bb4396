import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from collector.workers import Crashed, Lost, OverLimit, Raised, WorkerPool
from collector.workers import pool as pool_module
from tests.support import ROOT, wait_for

ACT = "tests.scoring.verifiers:act"


def open_pool(size=2, cpu_seconds=5, target=ACT):
    return WorkerPool(target, size, cpu_seconds, 512)


async def outcomes(pool, *commands):
    results = await asyncio.gather(*map(pool.submit, commands), return_exceptions=True)
    return [type(result) if isinstance(result, Exception) else result for result in results]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_burst_gets_each_its_own_result_whatever_its_size():
    texts = [str(number) for number in range(3000)] + ["é\ud800" * 2_000_000]
    async with open_pool() as pool:
        assert await outcomes(pool, *(f"echo {text}" for text in texts)) == texts


async def test_only_the_call_at_fault_is_blamed():
    faults = {"spin": OverLimit, "hog": OverLimit, "abort": Crashed, "exit": Raised, "die": Lost}
    async with open_pool(cpu_seconds=0.3) as pool:
        results = await outcomes(pool, *(call for fault in faults for call in ("echo a", fault, "echo b")))
    assert results == [result for failure in faults.values() for result in ("a", failure, "b")]


async def test_waiting_loading_and_importing_use_none_of_the_limit():
    for number in range(4):
        Path(f"heavy{number}.py").write_text("from tests.scoring.verifiers import burn; burn(0.15)")
    Path("heavy.py").write_text("import heavy0, heavy1, heavy2, heavy3")
    async with open_pool(cpu_seconds=0.4) as pool:
        assert await outcomes(pool, "sleep 0.6", "load", "import heavy", "burn 0.25", "burn 0.25") == [1] * 5


async def test_more_hanging_calls_than_workers_hold_up_no_other_and_still_finish():
    async with open_pool(size=1) as pool:
        first = pool.submit("echo first")
        hanging = [pool.submit("wait go") for _ in range(pool_module.SPARE + 4)]
        assert await asyncio.wait_for(asyncio.gather(first, pool.submit("echo last")), 50) == [
            "first",
            "last",
        ]
        assert not any(call.done() for call in hanging)
        assert len(pool._workers) <= 1 + pool_module.SPARE
        Path("go").touch()
        assert set(await asyncio.gather(*hanging)) == {1}


async def test_workers_are_added_under_load_and_not_without():
    async with open_pool(size=4, cpu_seconds=1000) as pool:
        assert len({await pool.submit("pid") for _ in range(200)}) == 1
        calls = [call for _ in range(150) for call in ("sleep 0.015", "pid")]
        assert 1 < len(set(await outcomes(pool, *calls)) - {1}) <= 4


async def test_a_worker_killed_from_outside_costs_nothing():
    async with open_pool(size=1, cpu_seconds=1000) as pool:
        for number in (signal.SIGKILL, signal.SIGTERM):
            pid = await pool.submit("pid")
            calls = asyncio.gather(pool.submit(f"wait {number}"), pool.submit("echo a"))
            await asyncio.sleep(0.1)
            os.kill(pid, number)
            Path(f"{number}").touch()
            assert await calls == [1, "a"]


async def test_a_call_that_blocks_for_ever_is_given_up(monkeypatch):
    async with open_pool() as pool:
        await pool.submit("pid")
        monkeypatch.setattr(pool, "_stall_seconds", 0.5)
        assert await outcomes(pool, "sleep 1000") == [Lost]


async def test_workers_print_nothing_and_change_no_file(capfd):
    Path("kept").touch()
    Path("folder").mkdir()
    changes = ["write marker", "remove kept", "mkdir new", "rmdir folder"]
    async with open_pool() as pool:
        assert await outcomes(pool, "print", *changes) == [1, *[Raised] * 4]
    assert sorted(os.listdir()) == ["folder", "kept"]
    assert capfd.readouterr() == ("", "")


async def test_the_hash_seed_is_fixed_and_the_working_folder_shadows_no_library():
    Path("pickle.py").write_text("raise SystemExit")
    async with open_pool() as one, open_pool() as other:
        assert await one.submit("hash") == await other.submit("hash")


async def test_cancelling_a_call_disturbs_no_other():
    async with open_pool() as pool:
        calls = [pool.submit(f"echo {number}") for number in range(10)]
        for call in calls[::2]:
            call.cancel()
        assert await asyncio.gather(*calls[1::2]) == list("13579")


async def test_a_function_that_cannot_be_loaded_fails_its_calls_with_the_reason():
    async with open_pool(target="no_such_module:f") as pool:
        with pytest.raises(Lost, match="No module named 'no_such_module'"):
            await pool.submit(1)


async def test_closing_ends_the_workers_and_what_they_started():
    async with open_pool() as pool:
        pids = await outcomes(pool, "pid", "spawn")
        unfinished = pool.submit("spin")
    assert unfinished.cancelled()
    wait_for(lambda: all(map(is_gone, pids)))


PARENT = f"""
import asyncio, os, signal, sys, time
from collector.workers import WorkerPool
async def main():
    signal.signal(signal.SIGINT, lambda *_: None)
    async with WorkerPool("{ACT}", 1, 1000, 2048) as pool:
        print(await pool.submit("pid"), flush=True)
        input()
        print(await pool.submit("pid"), flush=True)
        call = pool.submit(sys.argv[1])
        await asyncio.sleep(0.2)
        if not (copy := os.fork()):
            time.sleep(60)
            os._exit(0)
        print(copy, flush=True)
        await call
asyncio.run(main())
"""


@pytest.mark.parametrize("command", ["spin", "sleep 1000"])
def test_a_worker_survives_ctrl_c_but_not_its_parent_even_if_that_has_forked(command):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT, "process_group": 0}
    with subprocess.Popen([sys.executable, "-c", PARENT, command], bufsize=0, **options) as parent:
        try:
            worker = int(parent.stdout.readline())
            os.killpg(parent.pid, signal.SIGINT)
            parent.stdin.write(b"\n")
            assert int(parent.stdout.readline()) == worker
            copy = int(parent.stdout.readline())
            parent.kill()
            wait_for(lambda: is_gone(worker), timeout=20)
            assert not is_gone(copy)
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
