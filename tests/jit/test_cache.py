import errno
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pytest
from numba.core import event

from noctule.jit import cache
from noctule.jit.sharing_out import compiling_ahead
from noctule.storage import locked

CALLEE = """
from noctule.model.compiled import inlined

@inlined
def weight():
    return {}
"""
CALLER = """
from noctule.model.compiled import compiled
from noctule.callee import weight

@compiled
def weighed(values, index):
    return weight() * values[index]
"""
VALUES = np.arange(1, 9)[:4]
DAY_S = 86_400


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def call(folder, tmp_path, monkeypatch):
    """Calls a function of a new installation. Returns its result, and whether it had to be compiled."""
    numbers = count()

    def call(weight=2, index=1, values=VALUES):
        package = tmp_path / f"{os.getpid()}-{next(numbers)}" / "noctule"
        package.mkdir(parents=True)
        monkeypatch.setattr(cache, "_PACKAGE", package)
        for name, text in {"callee": CALLEE.format(weight), "caller": CALLER}.items():
            (package / f"{name}.py").write_text(text)
            monkeypatch.setitem(sys.modules, f"noctule.{name}", module := ModuleType(f"noctule.{name}"))
            exec(compile(text, package / f"{name}.py", "exec"), vars(module))
        with event.install_recorder("numba:run_pass") as passes:
            return module.weighed(values, index), bool(passes.buffer)

    return call


def test_installations_share_code_until_a_function_that_is_called_changes(call):
    assert [call(), call(), call(weight=3), call()] == [(4, True), (4, False), (6, True), (4, False)]


def test_code_for_one_row_serves_many_rows_but_not_columns(call):
    table = np.arange(6).reshape(3, 2)
    calls = [call(index=(0, 1), values=values) for values in (table[:1], table, table.T)]
    assert calls == [(2, True), (2, False), (4, True)]


def test_bounds_checks_never_load_unchecked_code(call, monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "0")
    assert call(index=4) == (10, True)
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    with pytest.raises(IndexError):
        call(index=4)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda whole: whole[:999] + bytes(500) + whole[1499:]])
def test_damaged_code_is_rebuilt(call, folder, damage):
    call()
    [file] = folder.glob("*/*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [call(), call()] == [(4, True), (4, False)]


def test_a_full_disk_costs_only_the_keeping(call, folder, monkeypatch, caplog):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert [call(), call()] == [(4, True), (4, True)]
    assert caplog.text.count("No space left. Set NUMBA_CACHE_DIR") == 1
    assert {path.suffix for path in folder.glob("*/*")} <= {".lock"}


def test_a_folder_that_cannot_be_made_costs_only_the_keeping(call, folder):
    folder.touch()
    assert call() == (4, True)


def test_of_several_processes_one_compiles(call):
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    processes = [context.Process(target=lambda: answers.put(call())) for _ in range(3)]
    for process in processes:
        process.start()
    assert sorted(answers.get(timeout=200) for _ in processes) == [(4, False), (4, False), (4, True)]
    for process in processes:
        process.join()


def test_old_folders_go_by_age_and_size_and_nothing_else_does(call, folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    days = {"a" * 16: 0.1, "b" * 16: 5, "c" * 16: 6, "d" * 16: 40, "someone_elses": 400}
    for name, age in days.items():
        (folder / name).mkdir(parents=True)
        (folder / name / "code").write_bytes(bytes(100))
        os.utime(folder / name, (time.time() - age * DAY_S,) * 2)
    call()
    assert [name for name in days if (folder / name).exists()] == ["a" * 16, "b" * 16, "someone_elses"]


def test_numba_stays_as_it_was_for_others(call, folder):
    call()
    assert (numba.config.CACHE_DIR, gc.isenabled()) == (str(folder), True)
    assert not any(event._registered.values())


def test_kept_code_runs_without_numba_being_imported():
    script = "import sys, noctule; noctule.run(jobs='0:50'); print('numba' in sys.modules)"
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert outputs[1] == "False\n"


def test_an_errand_leaves_what_another_process_compiles(call, folder):
    call()
    [file] = folder.glob("*/*.nbc")
    file.unlink()
    done = []
    errands = [lambda: done.append(call()), lambda: done.append(call(weight=5))]
    with locked(file.with_suffix(".lock")), compiling_ahead(errands):
        assert call(weight=3)[0] == 6
    assert (done, file.exists(), call(weight=5)) == ([(10, True)], False, (10, False))


def test_errands_wait_until_something_must_be_compiled(call):
    call()
    done = []
    with compiling_ahead([lambda: done.append(True)]):
        call()
    assert not done


def test_ctrl_c_does_not_wait_for_the_compiler():
    finished, asked = threading.Event(), threading.Event()

    def build():
        os.kill(os.getpid(), signal.SIGINT)
        with suppress(KeyboardInterrupt):  # As a callback from C would.
            asked.wait(30)
        finished.set()

    with pytest.raises(KeyboardInterrupt):
        cache.Cache(build).load_or(build, ())
    assert not finished.is_set()
    asked.set()
