"""Runs a program under the system call filter of a seccomp profile or of a systemd unit.

    confine.py FILE PROGRAM [ARGUMENT...]

A call that the filter lacks kills the program, where a deployment would only fail the call.
"""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

ALLOW = 0x7FFF0000
KILL_PROCESS = 0x80000000


def calls_of_profile(text: str) -> set[str]:
    rules = [rule for rule in json.loads(text)["syscalls"] if rule["action"] == "SCMP_ACT_ALLOW"]
    return {name for rule in rules if "runtime only" not in rule["comment"] for name in rule["names"]}


def expand(names: list[str]) -> set[str]:
    calls = {name for name in names if not name.startswith("@")}
    if groups := set(names) - calls:
        listing = subprocess.check_output(["systemd-analyze", "syscall-filter", *groups], text=True)
        members = [line.strip() for line in listing.splitlines() if line.startswith(" ")]
        calls |= expand([member for member in members if not member.startswith("#")])
    return calls


def calls_of_unit(text: str) -> set[str]:
    calls: set[str] = set()
    for line in text.splitlines():
        key, _, names = line.partition("=")
        if key == "SystemCallFilter":
            named = expand(names.removeprefix("~").split())
            calls = calls - named if names.startswith("~") else calls | named
    return calls


def allow_only(calls: set[str]) -> None:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(KILL_PROCESS)))
    for name in calls:
        # A negative number is a call that this architecture does not have.
        number = library.seccomp_syscall_resolve_name(name.encode())
        if number >= 0 and library.seccomp_rule_add(context, ALLOW, number, 0) != 0:
            sys.exit(f"libseccomp cannot allow {name}")
    if library.seccomp_load(context) != 0:
        sys.exit("libseccomp cannot load the filter")


def main() -> None:
    source, command = Path(sys.argv[1]), sys.argv[2:]
    read = calls_of_profile if source.suffix == ".json" else calls_of_unit
    allow_only(read(source.read_text()))
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
