import json
import sys
from pathlib import Path

import fatlink


def test_the_command_links_the_demo(run, demo):
    run("fatlink", "link", "icpx", *demo, "-o", "demo")
    run("./demo")
    assert "intel_gpu_bmg_g21" in run("fatlink", "inspect", "demo")


def test_the_shims_lead_to_the_installed_command(run):
    folder = Path(run("fatlink", "shims", "--dir", "shims").strip())
    assert (folder / "sycl-post-link").resolve() == Path(sys.executable).with_name("fatlink")


def test_the_module_runs_the_command(run):
    assert run(sys.executable, "-m", "fatlink", "--version") == f"fatlink {fatlink.__version__}\n"


def test_reports_are_those_of_the_command(run, library, wheel):
    printed = run("fatlink", "audit", wheel, "--json", "--device", "intel_gpu_pvc")
    assert fatlink.audit(wheel, devices="intel_gpu_pvc") == json.loads(printed)
    assert fatlink.audit(wheel) == json.loads(run("fatlink", "audit", wheel, "--json"))
    printed = run("fatlink", "inspect", library, "--json", "--kernels")
    assert fatlink.inspect(library) == json.loads(printed)
