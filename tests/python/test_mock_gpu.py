"""What the package does with a GPU, seen through the mock driver. Each test is a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import safecuda

MOCK = Path(safecuda._native.__file__).parents[2] / "tests/mock_cuda"
if not (MOCK / "libcuda.so.1").exists():
    pytest.skip("the mock driver has not been built", allow_module_level=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    def run(code, status=0, **environment):
        libraries = f"{MOCK}:{os.environ.get('LD_LIBRARY_PATH', MOCK)}"
        done = subprocess.run(
            [sys.executable, "-c", "from mock_gpu import *\nm = load()\n" + textwrap.dedent(code)],
            cwd=Path(__file__).parent,
            env=os.environ | {"LD_LIBRARY_PATH": libraries, "SAFECUDA_CACHE": str(cache)} | environment,
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.mark.parametrize("driver", ["driver", "driver_with_gil"])
def test_the_statement_that_waits_raises_once(run, driver):
    done = run(f"""
        for _ in range(2):
            try:
                fail_a_check(m)
                result = {driver}.cuCtxSynchronize()
            except safecuda.LaunchError as error:
                print(error)
            assert "result" not in vars()
            assert not raises(safecuda.synchronize)
        """)
    assert (done.stdout.count("run-time check failed"), done.stderr) == (2, "")


def test_a_program_that_never_waits_is_told(run):
    run("""
        def spin():
            fail_a_check(m)
            while True: pass
        assert raises(spin)
        """)


@pytest.mark.parametrize("then", ["read()", "safecuda.synchronize()", "fail_a_check(m)"])
def test_a_worker_gets_its_own_failure_and_the_main_thread_none(run, then):
    run(f"""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as pool:
            for _ in range(3):
                assert pool.submit(raises, lambda: (fail_a_check(m), {then})).result()
                assert not pool.submit(raises, read).result()
        """)


def test_the_main_thread_gets_what_an_idle_worker_launched(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as pool:
            assert raises(lambda: (pool.submit(fail_a_check, m).result(), read()))
            assert pool.submit(abs, -1).result() == 1
        """)


def test_a_graph_s_failure_is_raised_after_its_module_is_dropped(run):
    run("""
        import gc
        cupy = pretend_cupy([])
        driver.mock_cuda_capture(True)
        driver.mock_cuda_fail_checks(True)
        m.look_up(cupy.ndarray("i4"), cupy.ndarray(), cupy.ndarray())
        driver.mock_cuda_capture(False)
        del m
        gc.collect()
        for wait in (read, safecuda.synchronize):
            assert raises(lambda: (driver.mock_cuda_replay(), wait()))
        """)


def test_a_dropped_module_s_failure_is_raised(run):
    run("assert raises(lambda: (fail_a_check(load()), read()))")


def test_autotune_does_not_take_an_earlier_failure_for_a_trial_s(run):
    run("""
        tuned = safecuda.autotune(m.increment, [(32, 0), (16, 0)])
        tuned.parameters, m.increment[16, 0]
        x = Array("u4")
        noise = Array("u4")
        noise.array = noise.array[:1]
        assert raises(lambda: (fail_a_check(m), tuned(x, noise)))
        tuned(x, noise)
        assert len(tuned.seconds) == 2
        """)


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("fail_a_check(m)", 3),
        ("fail_a_check(m); sys.exit(0)", 3),
        ("fail_a_check(m); sys.exit(7)", 7),
        ("import weakref; weakref.finalize(Array(), lambda: (fail_a_check(m), read()))", 3),
        ("import atexit; atexit.register(fail_a_check, m)", 3),
    ],
)
def test_an_unraised_failure_is_printed_and_decides_the_status(run, code, status):
    assert run(code, status).stderr.count("run-time check failed") == 1


def test_a_forked_worker_s_unraised_failure_decides_its_own_status(run):
    run("""
        import multiprocessing
        worker = multiprocessing.get_context("fork").Process(target=fail_a_check, args=(m,))
        worker.start()
        worker.join()
        assert worker.exitcode not in (0, None)
        """)


def test_a_child_leaves_its_parent_s_launches_alone(run):
    done = run("""
        import os
        m.look_up(Array("i4"), Array(), Array())
        if (child := os.fork()) == 0:
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert raises(lambda: (fail_a_check(m), read()))
        """)
    assert "check failed" not in done.stderr


def test_loading_finds_the_gpu_and_leaves_it_to_forked_workers(run):
    run(
        """
        import os
        assert (m.axpy._program.arch, safecuda.gpu_name()) == ("sm_86", "Mock")
        if (child := os.fork()) == 0:
            m.axpy(1, Array(), Array())
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        assert safecuda.gpu_name() is None
        """,
        MOCK_CUDA_CAPABILITY="86",
    )


def test_managed_memory_goes_with_any_gpu_and_pinned_memory_with_none(run):
    run("""
        import pytest
        managed = Array(device=MANAGED)
        m.axpy(1, managed, Array(number=1))
        assert (driver.mock_cuda_last_gpu(), managed.streams[-1]) == (1, 1)
        m.axpy(1, managed, Array(device=MANAGED))
        assert driver.mock_cuda_last_gpu() == 0
        pinned = Array(device=PINNED)
        m.axpy(2, np.ones(4, "f4"), pinned)
        assert (pinned.array.tolist(), pinned.streams) == ([3] * 4, [None])
        with pytest.raises(safecuda.LaunchError, match="`y` is in host memory"):
            m.axpy(1, managed, pinned)
        """)


def test_scratch_comes_from_the_array_s_library_but_not_for_a_graph_that_it_cannot_see(run):
    run("""
        import pytest
        log = []
        cupy = pretend_cupy(log)
        arrays = cupy.ndarray("i4"), cupy.ndarray(), cupy.ndarray()
        log.clear()
        m.look_up_twice(*arrays)
        assert log == ["allocate 16", "release"]
        driver.mock_cuda_capture(True)
        m.look_up_twice(*arrays)
        driver.mock_cuda_capture(False)
        assert len(log) == 2
        cupy.cuda.alloc = lambda size: bytes(1 << 60)
        with pytest.raises(safecuda.LaunchError, match="cannot allocate 16 bytes on GPU 0"):
            m.look_up_twice(*arrays)
        """)


FROZEN = """
        import ctypes, pytest
        driver.mock_cuda_take_log.restype = ctypes.c_char_p
        queued = lambda: [line.split(": ")[1].split("_int")[0] for line in driver.mock_cuda_take_log().decode().splitlines()]
        no_repeats = safecuda.load("facts.scu").no_repeats
        log = []
        cupy = pretend_cupy(log)
        a, ran = cupy.ndarray("i4"), cupy.ndarray("i4")
        ran.shape = (1,)
        log.clear()
        """


def test_a_frozen_array_has_its_library_s_memory_until_every_stream_is_done(run):
    run(
        FROZEN
        + """
        driver.mock_cuda_fall_behind(True)
        frozen = safecuda.frozen(a)
        no_repeats(frozen, ran)
        assert queued() == ["copy 16", "record 1", "follow 1", "hash_few", "no_repeats", "copy 8", "record 2"]
        cupy.cuda.get_current_stream().ptr = 32
        no_repeats(frozen, ran)
        assert queued() == ["follow 1", "follow 2", "no_repeats", "record 3"]
        del frozen
        assert (queued(), log) == (["wait 3"], ["allocate 4128", "release"])
        """
    )


def test_a_frozen_array_that_a_graph_has_seen_keeps_its_memory(run):
    run(
        FROZEN
        + """
        before = safecuda.frozen(a)
        driver.mock_cuda_capture(True)
        no_repeats(before, ran)
        during = safecuda.frozen(a)
        driver.mock_cuda_capture(False)
        del before, during
        assert log == ["allocate 4128"] * 2
        """
    )


def test_another_library_s_frozen_array_is_ordered_after_its_work(run):
    run(
        FROZEN
        + """
        other = Array("i4")
        frozen = safecuda.frozen(other)
        assert other.streams[-1] == 1
        no_repeats(frozen, ran)
        with pytest.raises(safecuda.LaunchError, match="`ran` is in host memory"):
            no_repeats(frozen, np.zeros(1, "i4"))
        del frozen
        assert log == [] and "hash_few" in queued()
        """
    )
