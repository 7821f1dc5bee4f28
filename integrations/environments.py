"""Each integration's own packages, and the variables that keep it on this machine."""

import os
import shutil
import subprocess
import sys

# Anything else, such as an API key or a proxy, is not passed on.
INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "ANONYMIZED_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "SCARF_NO_ANALYTICS": "true",
}


def install(folder):
    """Installs into the folder's .venv or node_modules, unless its pins are already there."""
    node = (folder / "package.json").exists()
    pins = folder / ("package.json" if node else "requirements.txt")
    installed = folder / ("node_modules" if node else ".venv") / "installed"
    if installed.exists() and installed.read_bytes() == pins.read_bytes():
        return
    shutil.rmtree(installed.parent, ignore_errors=True)
    for command in _install_commands(node):
        subprocess.run(command, cwd=folder, check=True)
    installed.write_bytes(pins.read_bytes())


def _install_commands(node):
    if node:
        flags = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--silent"]
        return [["npm", "install", *flags]]
    arguments = ["install", "--quiet", "--requirement", "requirements.txt"]
    if shutil.which("uv"):
        return [
            ["uv", "venv", "--quiet", "--no-project", "--python", sys.executable, ".venv"],
            ["uv", "pip", *arguments, "--python", ".venv"],
        ]
    return [[sys.executable, "-m", "venv", ".venv"], [".venv/bin/pip", *arguments]]


def variables(folder):
    inherited = {key: os.environ[key] for key in INHERITED if key in os.environ}
    path = f"{folder / '.venv/bin'}{os.pathsep}{os.environ['PATH']}"
    return inherited | NO_TELEMETRY | {"PATH": path}
