"""The entry point, run as a subprocess."""

import subprocess
import sys

# Libraries choose their own Windows code at import, so they are loaded first.
WINDOWS_SCRIPT = """
import asyncio, sys, typer
sys.platform = "win32"
sys.modules.update(fcntl=None, pwd=None, resource=None)
import backscroll.__main__
"""
LIST_MODULES_SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
import backscroll.__main__
"""


def test_native_windows_gets_one_line_that_points_to_wsl_or_docker():
    result = subprocess.run([sys.executable, "-c", WINDOWS_SCRIPT, "chats"], capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and "WSL" in line and "Docker" in line


def test_help_imports_no_command_implementation():
    result = subprocess.run([sys.executable, "-c", LIST_MODULES_SCRIPT, "--help"], capture_output=True, text=True)
    module_names = result.stderr.split()
    assert "doctor" in result.stdout and "backscroll.cli.app" in module_names
    assert [name for name in module_names if name.startswith(("backscroll.cli.commands", "pydantic"))] == []
