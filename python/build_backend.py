"""Builds the wheel with maturin, and puts the `fatlink` command into it.

Maturin builds either an extension module or a program. The command must be a real program, because
the shims are links to it and the compiler starts it many times in one link.
`pip wheel -C command=FILE` takes one that is built already.
"""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import get_requires_for_build_wheel, prepare_metadata_for_build_wheel

__all__ = [
    "UnsupportedOperation",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

HERE = Path(__file__).resolve().parent
# Maturin adds this folder to the wheel, and pip installs its `scripts` beside `python`.
DATA = HERE / "fatlink._native.data"


class UnsupportedOperation(Exception):
    """Tells a build front end to go straight to the wheel."""


def build_command(maturin_flags: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        build = ["maturin", "build", "--bindings", "bin", "--locked", "--strip", "--out", folder]
        if not any(flag.startswith("--profile") for flag in maturin_flags):
            build.append("--release")
        if "--compatibility" not in maturin_flags:
            build += ["--compatibility", "off"]
        subprocess.run(build + maturin_flags, cwd=HERE.parent / "cli", check=True)
        (built,) = Path(folder).glob("*.whl")
        with zipfile.ZipFile(built) as wheel:
            (name,) = (name for name in wheel.namelist() if name.endswith("/scripts/fatlink"))
            return wheel.read(name)


@contextlib.contextmanager
def command_in_wheel(program: bytes) -> Iterator[None]:
    command = DATA / "scripts" / "fatlink"
    command.parent.mkdir(parents=True, exist_ok=True)
    try:
        command.write_bytes(program)
        command.chmod(0o755)
        yield
    finally:
        shutil.rmtree(DATA)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if given := (config_settings or {}).get("command"):
        program = Path(given).read_bytes()
    else:
        program = build_command(maturin.get_maturin_pep517_args(config_settings))
    with command_in_wheel(program):
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> str:
    raise UnsupportedOperation("the package is built from a checkout of the whole repository")
