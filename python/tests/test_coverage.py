import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import fatlink

DEMO = Path(__file__).resolve().parents[2] / "examples/demo.bc"
COUNTS = ("native", "jit", "unsupported", "no_image")


def counts(coverage):
    return [getattr(coverage, name) for name in COUNTS]


@pytest.mark.parametrize("device", ["Arc B580", "intel_gpu_lnl_m", "intel_gpu_dg1", "sm_90"])
def test_a_library_its_folder_and_its_wheel_count_as_in_an_audit(library, wheel, tmp_path, device):
    (audited,) = fatlink.audit(wheel, devices=[device])["devices"]
    shutil.copy(library, tmp_path)
    for path in (library, str(library), tmp_path, wheel):
        coverage = fatlink.coverage(path, device=device)
        assert counts(coverage) == [audited[name] for name in COUNTS]
        assert coverage.jit_bytes == audited["jit_bytes"]


def test_the_sentence_tells_native_code_from_jit(library):
    native = fatlink.coverage(library, fatlink.device("intel_gpu_bmg_g21"))
    assert native.native > 0 and (native.jit, native.jit_bytes) == (0, 0)
    # The SYCL runtime does not use Battlemage's code on Lunar Lake.
    other = fatlink.coverage(library, "intel_gpu_lnl_m")
    assert other.native == 0 and other.jit_bytes > 0
    assert "compiled on first use" in str(other) and str(other) == other.sentence


def test_with_no_arguments_it_is_this_process_on_this_machine(run, library):
    script = "import ctypes, fatlink, sys; c = fatlink.coverage; print(c().kernels)"
    script += "; ctypes.CDLL(sys.argv[1]); print(c())"
    before, sentence = run(sys.executable, "-c", script, library).splitlines()
    here = fatlink.coverage(library)
    assert (before, sentence) == ("0", here.sentence)
    assert here.jit > 0 and here.device in [device.name for device in fatlink.probe()]


def answers(wheel):
    assert fatlink.coverage(device="intel_gpu_pvc").kernels == 0
    assert fatlink.coverage(wheel, "intel_gpu_pvc").jit > 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_answer_while_a_thread_asks(wheel):
    done = threading.Event()

    def ask():
        while not done.is_set():
            fatlink.coverage(device="intel_gpu_pvc")

    answers(wheel)
    thread = threading.Thread(target=ask)
    thread.start()
    try:
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(target=answers, args=[wheel])
            child.start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()


def test_other_threads_run_during_a_call(run, library, tmp_path):
    # The call can end only if another Python thread fills the pipe that it reads.
    os.mkfifo(tmp_path / "pipe")
    script = """if True:
        import fatlink, pathlib, signal, sys, threading
        signal.alarm(60)
        pipe, library = map(pathlib.Path, sys.argv[1:])
        threading.Timer(0.2, pipe.write_bytes, [library.read_bytes()]).start()
        print(fatlink.coverage(pipe, "intel_gpu_pvc"))"""
    printed = run(sys.executable, "-c", script, tmp_path / "pipe", library)
    assert printed == f"{fatlink.coverage(library, 'intel_gpu_pvc')}\n"


@pytest.mark.parametrize("seed", range(4))
def test_generated_files_count_as_in_check_and_audit(run, seed):
    dice, name = random.Random(seed), f"generated{seed}.o"
    targets = ["intel_gpu_dg1", "intel_gpu_bmg_g21", "spir64"]
    flags = ["--targets", ",".join(dice.sample(targets, dice.randint(1, 2)))]
    flags += ["--split", dice.choice(["off", "kernel"]), *dice.choice([[], ["--no-fallback"]])]
    run("fatlink", "bundle", "-q", DEMO, *flags, "-o", name)
    path = run.folder / name
    for device in dice.sample(fatlink.devices(), 6) + [fatlink.device(targets[0])]:
        (audited,) = fatlink.audit(path, devices=[device])["devices"]
        coverage = fatlink.coverage(path, device)
        assert counts(coverage) == [audited[name] for name in COUNTS]
        command = [sys.executable, "-m", "fatlink", "check", path, "--native", "--json"]
        command += ["--device", device.name]
        report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
        kinds = [problem["kind"] for problem in report["problems"]]
        assert counts(coverage)[1:] == [kinds.count(name.replace("_", "-")) for name in COUNTS[1:]]
