"""Records a soak's figures with what is needed to repeat it."""

import argparse
import datetime
import json
import platform
import re
import subprocess
from pathlib import Path

from harness.broker import BINARY, ROOT, TARGET, usable_cores


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()


def write(arguments: argparse.Namespace, summary: str, method: str, figures: dict[str, object]) -> Path:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    report = {
        "summary": summary,
        "figures": figures,
        "method": " ".join(method.split()),
        "options": {name: value for name, value in vars(arguments).items() if name != "results"},
        "date": datetime.date.today().isoformat(),
        "broker": {
            "version": output(str(BINARY), "--version"),
            "commit": output("git", "describe", "--always", "--dirty"),
            "build": BINARY.parent.name,
        },
        "machine": {
            "processor": processor[1] if processor else platform.machine(),
            "cores": len(usable_cores()),
            "kernel": re.split(r"[^\d.]", platform.release())[0],
            "file_system": output("findmnt", "--noheadings", "--output", "FSTYPE", "--target", str(TARGET)),
        },
    }
    path = ROOT / "results" / f"soak-{arguments.soak}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(report, indent=2) + "\n")
    return path
