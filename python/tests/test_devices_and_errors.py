import sys

import pytest

import fatlink


def test_the_table_gives_facts_and_says_what_is_unknown():
    pvc = fatlink.device("intel_gpu_pvc")
    assert (pvc.backend, pvc.sub_group_sizes, pvc.has("fp64")) == (None, [16, 32], True)
    assert fatlink.device("intel_gpu_dg1").has("fp64") is False
    assert fatlink.device("spir64").has("fp64") is None
    assert fatlink.device("Arc B580").target == "intel_gpu_bmg_g21"
    assert "nvidia_gpu_sm_90" in [device.name for device in fatlink.devices()]


def test_the_probe_finds_the_cpu():
    (cpu,) = (device for device in fatlink.probe() if device.has("cpu"))
    assert (cpu.backend, cpu.target) == ("opencl", "spir64_x86_64")
    assert cpu.max_work_group_size >= 1024


def test_exceptions_keep_the_messages(tmp_path):
    with pytest.raises(fatlink.ArgumentError, match="did you mean `intel_gpu_pvc`"):
        fatlink.coverage(device="intel_gpu_pcv")
    with pytest.raises(fatlink.ArgumentError, match="fp65"):
        fatlink.device("spir64").has("fp65")
    for name in ("damaged.so", "damaged.whl"):
        (tmp_path / name).write_text("text")
    for name in ("missing.so", "damaged.so", "damaged.whl"):
        for call in (fatlink.inspect, fatlink.audit, lambda it: fatlink.coverage(it, "spir64")):
            with pytest.raises(fatlink.InputError, match=name):
                call(tmp_path / name)


def test_with_no_device_each_driver_gives_its_reason(run, monkeypatch):
    for name in ("OCL_ICD_VENDORS", "ZE_ENABLE_ALT_DRIVERS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "none")
    script = "import fatlink\ntry: fatlink.coverage()\nexcept fatlink.DriverError as no: print(no)"
    printed = run(sys.executable, "-c", script)
    assert printed.startswith("No device was found (OpenCL: ") and "Level Zero: " in printed
