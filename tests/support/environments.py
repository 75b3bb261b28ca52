"""Interpreters, programs and virtual environments that tests need from outside the project."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from support.paths import ENVIRONMENTS

UV = str(Path(sys.executable).parent / "uv")

SDK_ENVIRONMENTS = {
    "old-sdks": (["openai==1.109.1", "anthropic==0.125.0", "google-genai==1.75.0"], None),
    "python3.9": (["openai==2.48.0", "anthropic==0.125.0", "google-genai==1.47.0"], "3.9"),
    "python3.13": (["openai==3.77.0", "anthropic==2.25.0", "google-genai==3.12.0"], "3.13"),
}


def missing(what):
    """Skip the test, except in CI, where a skip would hide that it never ran."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")


def require_program(name):
    return shutil.which(name) or missing(name)


def find_python(version):
    """The path of an interpreter such as "3.9"."""
    return _working_python(version) or missing(f"Python {version}")


def build_environment(name, requirements, python=None):
    """Return the interpreter of a venv that holds `requirements`. It is built once, and kept."""
    interpreter = find_python(python) if python else sys.executable
    recipe = repr((os.path.realpath(interpreter), sorted(requirements)))
    folder = ENVIRONMENTS / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    built = folder / "bin" / "python"
    ENVIRONMENTS.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".ready").exists():
            uv("venv", "--clear", "--python", interpreter, folder)
            if requirements:
                uv("pip", "install", "--compile-bytecode", "--python", built, *requirements)
            (folder / ".ready").touch()
    return built


def sdk_python(name):
    """An interpreter with the three SDKs: ours for "current", else one of SDK_ENVIRONMENTS."""
    return sys.executable if name == "current" else build_environment(name, *SDK_ENVIRONMENTS[name])


def in_namespace(*kinds):
    """The start of a command that runs the rest in new namespaces, as `unshare` names them."""
    prefix = ["unshare", "--map-root-user", *kinds]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("namespaces are not permitted here")
    return prefix


def uv(*arguments):
    subprocess.run([UV, "--quiet", *map(str, arguments)], check=True)


@cache
def _working_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    by_uv = subprocess.run([UV, "python", "find", version], capture_output=True, text=True)
    candidates = [
        *(shutil.which(f"python{version}", path=folder) for folder in os.get_exec_path()),
        by_uv.stdout.strip(),
        *pyenv.glob(f"versions/{version}.*/bin/python"),
    ]
    for candidate in filter(None, candidates):
        # A pyenv shim is on PATH even when its version is not selected.
        asked = [candidate, "-c", "import sys; print(sys.executable)"]
        answer = subprocess.run(asked, capture_output=True, text=True)
        if answer.returncode == 0:
            return answer.stdout.strip()
    return None
