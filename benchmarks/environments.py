"""Environments for the tools that the benchmarks need and the product does not."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python_with(name: str, *requirements: str) -> str:
    environment = ROOT / f".venv-{name}"
    if not (environment / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/python", "-m", "pip", "install", "--quiet", *requirements], check=True)
        (environment / "installed").touch()
    return str(environment / "bin/python")
