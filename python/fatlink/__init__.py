"""What SYCL binaries hold, and what will become of their kernels on a device.

At start-up, after importing the libraries with your kernels::

    coverage = fatlink.coverage()
    if coverage.native < coverage.kernels:
        warnings.warn(str(coverage))

Every call releases the GIL while it reads files or asks drivers.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any, Union

from . import _native
from ._native import ArgumentError, Coverage, Device, DriverError, Error, InputError, __version__

__all__ = [
    "ArgumentError",
    "Coverage",
    "Device",
    "DriverError",
    "Error",
    "InputError",
    "__version__",
    "audit",
    "coverage",
    "device",
    "devices",
    "inspect",
    "probe",
]

_Path = Union[str, "os.PathLike[str]"]


def coverage(path: _Path | None = None, device: Device | str | None = None) -> Coverage:
    """Counts the kernels that run natively, are compiled at run time, or cannot run.

    `path` is a binary, a folder or a wheel; without it, this process's libraries are judged.
    `device` is a device or its name; without it, this machine's first GPU, or else its first device.
    """
    return _native.coverage(path, None if device is None else _resolved(device))


def inspect(path: _Path, *, kernels: bool = True, images: bool = False) -> dict[str, Any]:
    """The targets, kernels and images of a binary, folder or wheel, as `fatlink inspect --json`."""
    report: dict[str, Any] = json.loads(_native.inspect(path, kernels, images))
    return report


def audit(*paths: _Path, devices: Iterable[Device | str] | Device | str = ()) -> dict[str, Any]:
    """Coverage, sizes and advice, as `fatlink audit --json`; by default for the common GPUs."""
    if not paths:
        raise TypeError("audit() needs at least one path")
    chosen = [devices] if isinstance(devices, (str, Device)) else devices
    report: dict[str, Any] = json.loads(_native.audit(paths, [_resolved(it) for it in chosen]))
    return report


def device(name: str) -> Device:
    """An entry of the device table, by a target such as "intel_gpu_pvc" or a product's name."""
    return _native.device(name)


def devices() -> list[Device]:
    """Every entry of the device table."""
    return _native.devices()


def probe() -> list[Device]:
    """This machine's devices. If there is none, a `DriverError` gives each driver's reason."""
    return _native.probe()


def _resolved(given: Device | str) -> Device:
    return device(given) if isinstance(given, str) else given
