"""Podman with a store, a network and mounts of its own, so that it meets nothing else on the machine."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from harness.broker import PATIENCE, TARGET, tied_to_us, wait_for

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000
CGROUP_PARENT = "libpod_parent"
# What Docker allows between SIGTERM and SIGKILL.
GRACE_SECONDS = 10


def run(*command, stdin="", status=0):
    """What the command prints. With another `status` than 0, its complaint."""
    words = list(map(str, command))
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=2 * PATIENCE, check=False)
    assert done.returncode == status, f"{' '.join(words)} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def podman(*arguments, **options):
    return run("podman", *arguments, **options)


def isolate(directory):
    """For good, and before any thread is started."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET):
        raise PermissionError(f"these tests need root: {os.strerror(ctypes.get_errno())}")
    os.environ["PATH"] = f"{TARGET}/container-tools/bin:{os.environ['PATH']}:/usr/sbin"
    run("mount", "--make-rprivate", "/")
    for shared in ("/run", "/dev/shm", "/var/lib/containers"):
        if Path(shared).is_dir():
            run("mount", "-t", "tmpfs", "none", shared)
    run("ip", "link", "set", "lo", "up")
    # A bridge takes another hardware address when a container leaves. Unless it tells the others, they lose their DNS.
    Path("/proc/sys/net/ipv4/conf/all/arp_notify").write_text("1")
    (directory / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\nrunroot = "/run/storage"\ngraphroot = "{directory}/storage"\n'
    )
    # The seccomp profile is left at its default, which denies io_uring.
    (directory / "containers.conf").write_text(
        '[containers]\ndefault_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]\nlog_driver = "k8s-file"\n'
        '[network]\nnetwork_backend = "netavark"\nnetwork_config_dir = "/run/networks"\n'
        '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\npull_policy = "never"\n'
    )
    (directory / "config.json").write_text("{}")
    os.environ.update(
        CONTAINERS_CONF=str(directory / "containers.conf"),
        CONTAINERS_STORAGE_CONF=str(directory / "storage.conf"),
        DOCKER_CONFIG=str(directory),
        DOCKER_HOST="unix:///run/podman.sock",
    )


@contextlib.contextmanager
def engine(directory):
    """Serves Docker's API too. Afterwards nothing of it runs, and nothing is mounted in `directory`."""
    cgroups = Path("/sys/fs/cgroup")

    def parents():
        return {*cgroups.glob(CGROUP_PARENT), *cgroups.glob(f"*/{CGROUP_PARENT}")}

    earlier = parents()
    isolate(directory)
    # Two processes must not both find the store new.
    podman("info")
    command = tied_to_us(["podman", "system", "service", "--time=0", os.environ["DOCKER_HOST"]])
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as service:
        try:
            wait_for("podman serves", Path("/run/podman.sock").exists)
            yield
        finally:
            service.kill()
            remove_containers()
            end_monitors(directory)
            subprocess.run(["umount", "--lazy", "--quiet", directory / "storage/overlay"], check=False)
            for parent in parents() - earlier:
                # Another podman may have begun to use it.
                with contextlib.suppress(OSError):
                    for group in [*parent.glob("conmon"), parent]:
                        group.rmdir()


def end_monitors(directory):
    """Those of commands that were run through the API stay for five minutes, and then write to the store."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_monitor = (process / "comm").read_text() == "conmon\n"
            if is_monitor and bytes(directory / "storage") in (process / "cmdline").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)


def remove_containers():
    podman("rm", "--all", "--force", "--time=0", "--volumes")


def inspect(name):
    return json.loads(podman("container", "inspect", name))[0]


def log(name):
    done = subprocess.run(["podman", "logs", name], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True)
    return done.stdout.decode()


def await_health(name):
    """Runs the container's health check, which podman schedules only under systemd."""

    def is_healthy():
        if subprocess.run(["podman", "healthcheck", "run", name], capture_output=True, check=False).returncode == 0:
            return True
        assert inspect(name)["State"]["Running"], f"{name} has stopped"
        return False

    wait_for(f"{name} is healthy", is_healthy, 0.2)


def stop(*names):
    """Signals them all at once, and checks that each ends cleanly in the time that Docker would give it."""
    podman("kill", "--signal=TERM", *names)
    deadline = time.time() + GRACE_SECONDS
    assert podman("wait", *names).split() == ["0"] * len(names)
    for name in names:
        assert "shut down cleanly" in log(name)
        assert float(podman("container", "inspect", "--format={{.State.FinishedAt.Unix}}", name)) < deadline
