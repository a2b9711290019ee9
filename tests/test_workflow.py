"""The steps of the GitHub workflow that need none of the vendors' SDKs."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
import yaml

WORKFLOW = Path(__file__).parents[1] / ".github/workflows/apps.yml"
RUNTIME = "lib/arm64-v8a/libexecutorch.so"
MODEL = "assets/model.pte"


@pytest.mark.skipif(not shutil.which("unzip"), reason="unzip is not installed")
@pytest.mark.parametrize(
    ("files", "permissions", "passes"),
    [
        ([RUNTIME, MODEL], "", True),
        ([RUNTIME], "", False),
        ([MODEL], "", False),
        ([RUNTIME, MODEL], "android.permission.INTERNET", False),
    ],
)
def test_the_apk_needs_both_its_runtime_and_its_model(tmp_path, files, permissions, passes):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["android"]["steps"]
    (script,) = (step["run"] for step in steps if "unzip" in step.get("run", ""))
    apk = tmp_path / "build/android/app/build/outputs/apk/debug/app-debug.apk"
    analyzer = tmp_path / "cmdline-tools/latest/bin/apkanalyzer"
    for path in (apk, analyzer):
        path.parent.mkdir(parents=True)
    with zipfile.ZipFile(apk, "w") as archive:
        for name in files:
            archive.writestr(name, "")
    analyzer.write_text(f"#!/bin/sh\necho {permissions}\n")
    analyzer.chmod(0o755)
    shell = ["bash", "-eo", "pipefail", "-c", script]  # as GitHub runs a step
    done = subprocess.run(shell, cwd=tmp_path, env=os.environ | {"ANDROID_HOME": str(tmp_path)}, capture_output=True)
    assert (done.returncode == 0) == passes
