"""Several hosts on one machine: a network namespace for each, joined by a bridge.

The namespaces have no names, so they cannot collide with others, and they end with this process.
"""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.broker import tied_to_us

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
# This process's address, and so that of every client that it starts.
OWN_ADDRESS = "10.0.0.1"
NO_RULES = "flush ruleset\ntable ip faults { chain input { type filter hook input priority 0; }; }\n"


def leave_the_host_network() -> None:
    """For good. It must come before any thread is started, since each thread has its own namespace."""
    user, group = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | (CLONE_NEWUSER if user else 0)):
        cause = os.strerror(ctypes.get_errno())
        raise SystemExit(f"Cannot make a network namespace: {cause}. Run as root, or allow user namespaces.")
    if user:
        for name, text in {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {group} 1"}.items():
            Path("/proc/self", name).write_text(text)


def run(wrapper: Sequence[str], program: str, *arguments: str, script: str) -> None:
    command = [*wrapper, shutil.which(program) or f"/usr/sbin/{program}", *arguments]
    subprocess.run(command, input=script, text=True, check=True)


class Host:
    def __init__(self, index: int, holder: int) -> None:
        """`holder` is a process in the host's namespace."""
        self.address = f"10.0.0.{10 + index}"
        # Runs a command on this host.
        self.wrapper = ["nsenter", f"--net=/proc/{holder}/ns/net"]
        self._is_filtering = False
        cable = f"link add name host{index} master switch up type veth peer name eth0 netns {holder}\n"
        run([], "ip", "-batch", "-", script=cable)
        setup = f"address add {self.address}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
        run(self.wrapper, "ip", "-batch", "-", script=setup)

    def drop_from(self, sources: Sequence[str]) -> None:
        """Silently drops everything that those addresses send here."""
        rule = f"add rule ip faults input ip saddr {{ {', '.join(sources)} }} drop\n"
        run(self.wrapper, "nft", "--file", "-", script=rule if self._is_filtering else NO_RULES + rule)
        self._is_filtering = True

    def heal(self) -> None:
        if self._is_filtering:
            run(self.wrapper, "nft", "--file", "-", script=NO_RULES)
            self._is_filtering = False


@contextmanager
def private_network(count: int) -> Iterator[list[Host]]:
    """Moves this process to a network on which there is nothing but it and the hosts."""
    leave_the_host_network()
    setup = f"link add name switch up type bridge\naddress add {OWN_ADDRESS}/24 dev switch\nlink set lo up\n"
    run([], "ip", "-batch", "-", script=setup)
    with ExitStack() as stack:
        hosts = []
        for index in range(count):
            # It echoes once it is in its namespace, and ends when its input is closed.
            command = tied_to_us(["unshare", "--net", "sh", "-c", "echo; exec cat"])
            holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert holder.stdout is not None
            if not holder.stdout.readline():
                raise SystemExit("Cannot make a network namespace for a node.")
            hosts.append(Host(index, holder.pid))
        yield hosts
