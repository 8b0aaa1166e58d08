"""Lints the action and the CI examples, and runs their commands as their runners would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml


def test_lint(root):
    shutil.copytree(root / "examples/ci", ".github/workflows", ignore=shutil.ignore_patterns("gitlab.yml"))
    os.makedirs("third_party/onnx-fuse")
    shutil.copy(root / "action.yml", "third_party/onnx-fuse")
    os.mkdir(".git")
    for command in (
        ["actionlint"],
        [
            "shellcheck",
            "-S",
            "warning",
            "-x",
            "-P",
            "SCRIPTDIR",
            *(root / "scripts" / name for name in ("action", "package", "package-arm", "stage", "stage-arm")),
        ],
        ["check-jsonschema", "--builtin-schema", "vendor.github-actions", root / "action.yml"],
        ["check-jsonschema", "--builtin-schema", "vendor.gitlab-ci", root / "examples/ci/gitlab.yml"],
    ):
        subprocess.run(command, check=True)


@pytest.fixture(scope="module")
def runner_temp(tmp_path_factory):
    return tmp_path_factory.mktemp("runner")


@pytest.fixture
def action(root, runner_temp):
    """Runs the steps of action.yml with the example workflow's package, and returns the exit code."""
    shutil.copytree(os.environ["ONNX_FUSE_DIST"], "wheels", ignore=shutil.ignore_patterns("*.tar.gz"))
    example = yaml.safe_load((root / "examples/ci/github.yml").read_text())["jobs"]["optimize"]["steps"][1]["with"]
    definition = yaml.safe_load((root / "action.yml").read_text())
    defaults = {name: spec.get("default") for name, spec in definition["inputs"].items()}
    files = {name: os.path.abspath(name) for name in ("GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    runner = {**os.environ, **files, "RUNNER_TEMP": str(runner_temp), "GITHUB_ACTION_PATH": str(root)}

    def run(inputs=None):
        given = {**defaults, "package": example["package"], **(inputs or example)}
        for step in definition["runs"]["steps"]:
            env = {
                key: str(given[re.fullmatch(r"\${{ inputs\.(\S+) }}", text)[1]]) for key, text in step["env"].items()
            }
            code = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env={**runner, **env}).returncode
            if code:
                return code
        return 0

    return run


def test_the_action_optimizes(action):
    assert action() == 0
    assert Path("deploy/model.onnx").exists()
    summary = Path("GITHUB_STEP_SUMMARY").read_text()
    assert "Check passed" in summary and "Fusion report" in summary
    assert Path(Path("GITHUB_OUTPUT").read_text().strip().removeprefix("ops-library=")).exists()


def test_the_action_takes_folders(action):
    for name in ("encoder", "decoder"):
        os.makedirs(f"in/{name}")
        shutil.copy("model.onnx", f"in/{name}/model.onnx")
    assert action({"model": "in", "output": "deploy/out"}) == 0
    summary = Path("GITHUB_STEP_SUMMARY").read_text()
    assert summary.count("Check passed") == summary.count("Fusion report") == 2
    shutil.copy("wrong.onnx", "deploy/out/decoder/model.onnx")
    assert action({"model": "in", "candidate": "deploy/out"}) == 1
    assert Path("onnx-fuse-reports/failing-input/decoder/model.onnx.npz").exists()
    assert Path("GITHUB_STEP_SUMMARY").read_text().count("Fusion report") == 2


def test_the_action_fails_on_a_wrong_candidate(action):
    os.rename("wrong.onnx", "a b $HOME.onnx")
    assert action({"model": "model.onnx", "candidate": "a b $HOME.onnx", "args": "--seed 3\n--dim batch=5"}) == 1
    assert "seed 3" in Path("GITHUB_STEP_SUMMARY").read_text()
    assert Path("onnx-fuse-reports/failing-input.npz").exists()


def test_the_action_takes_accuracy_gates(action):
    models = {"model": "model.onnx", "candidate": "wrong.onnx"}
    assert action({**models, "min-cosine": "0.9 heads=0.95", "min-snr": 10}) == 0
    assert "0.950000" in Path("GITHUB_STEP_SUMMARY").read_text()
    assert action({**models, "min-snr": 100}) == 1


def test_the_gitlab_job(root):
    job = yaml.safe_load((root / "examples/ci/gitlab.yml").read_text())["optimize-model"]
    shutil.copytree(os.environ["ONNX_FUSE_DIST"], "wheels", ignore=shutil.ignore_patterns("*.tar.gz"))
    subprocess.run([sys.executable, "-m", "venv", "image"], check=True)
    path = f"{os.path.abspath('image/bin')}:/usr/bin:/bin"
    subprocess.run(["bash", "-ec", "\n".join(job["script"])], env={**os.environ, "PATH": path}, check=True)
    assert sorted(os.listdir("deploy")) == ["libonnx_fuse_ops.so", "model.onnx"]
    assert ElementTree.parse(job["artifacts"]["reports"]["junit"]).find("testsuite").get("failures") == "0"
