"""The tests run against the installed wheel, with DPC++ on PATH; see scripts/python."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(sys.executable).with_name("fatlink")


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")

    def run(program, *arguments):
        words = [COMMAND if program == "fatlink" else program, *arguments]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run.folder = folder
    return run


@pytest.fixture(scope="session")
def demo(run):
    """The demo's object, with the flags that link it."""
    flags = ["-fsycl", "-fsycl-targets=intel_gpu_bmg_g21,spir64"]
    run("icpx", *flags, "-fPIC", "-c", ROOT / "examples/demo.cpp", "-o", "demo.o")
    return ["demo.o", *flags]


@pytest.fixture(scope="session")
def library(run, demo):
    run("fatlink", "link", "icpx", *demo, "-shared", "-o", "libdemo.so")
    return run.folder / "libdemo.so"


@pytest.fixture(scope="session")
def wheel(library):
    path = library.with_name("demo-1.0-py3-none-linux_x86_64.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(library, "demo/libdemo.so")
        archive.writestr("demo/__init__.py", "")
    return path
