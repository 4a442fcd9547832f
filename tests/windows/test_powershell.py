"""PowerShell 7, in its build for Linux, reads what accelkit.exe prints."""

import json
import os
import subprocess

from wine import CACHE


def powershell(wine, script):
    variables = wine.variables | {
        "EXE": os.environ["ACCELKIT_TEST_EXE"],
        "HOME": os.getcwd(),
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }
    command = [CACHE / "powershell/bin/pwsh", "-NoProfile", "-NonInteractive", "-Command", script]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_commands_and_flags_are_completed(wine):
    script = """
        wine $env:EXE completions powershell | Out-String | Invoke-Expression
        foreach ($line in 'accelkit bu', 'accelkit burn --prec') {
            (TabExpansion2 $line $line.Length).CompletionMatches.CompletionText
        }
    """
    assert powershell(wine, script) == ["burn", "--precision"]


def test_env_sets_a_drivers_text_as_text(wine, pc):
    uuid = "GPU-1'; exit 9; \u2019$(exit 8)`n"
    (pc.h100() / "uuid").write_text(uuid)
    script = """
        wine $env:EXE env nvidia:0 | Invoke-Expression
        ConvertTo-Json -Compress $env:ACCELKIT_DEVICE, $env:CUDA_VISIBLE_DEVICES
    """
    assert json.loads(*powershell(wine, script)) == ["nvidia:0", uuid]
