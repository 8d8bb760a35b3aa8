"""The soaks fail when they should."""

import os
import random
import signal
import subprocess
import sys
import threading

import pytest

from harness.broker import ROOT, Fault, running_broker
from soak.history import UNKNOWN_OFFSET, Commits, Entry, Log
from soak.librdkafka import Admin, Sender, succeed
from soak.stall import PARTITIONS, time_appends

A, B, C = (Entry("writer", serial, 1000, key, idempotent=True) for serial, key in enumerate("xyx"))


def acknowledged(**policy):
    log = Log("topic-0", **policy)
    for offset, entry in enumerate((A, B, C)):
        log.observe(offset, entry)
    return log


@pytest.mark.parametrize(
    ("policy", "read", "log_start", "complaint"),
    [
        ({}, [(0, A), (1, B)], 0, "lost offset 2"),
        ({}, [(0, A), (2, C)], 0, "lost offset 1"),
        ({}, [], 0, "lost offset 0"),
        ({}, [(0, A), (1, B), (2, C), (4, A._replace(serial=9))], 0, "gap"),
        ({}, [(0, A), (1, C), (2, B)], 0, "two records at offset 1"),
        ({}, [(0, A), (1, B), (2, C), (3, C)], 0, "twice"),
        ({}, [(0, A), (2, C), (1, B)], 0, "out of order"),
        ({}, [(0, A), (1, B), (2, C), (3, A._replace(serial=-1))], 0, "reordered"),
        ({}, [(1, B), (2, C)], 1, "nothing allows that"),
        ({"retention_bytes": 1}, [(2, C)], 1, "lost offset 1"),
        ({"compacted": True}, [(2, C)], 0, "lost offset 1"),
        ({"compacted": True}, [(0, A), (1, B)], 0, "lost offset 2"),
    ],
)
def test_a_wrong_log_is_a_fault(policy, read, log_start, complaint):
    with pytest.raises(Fault, match=complaint):
        acknowledged(**policy).check(0, read, log_start)


def test_what_the_policy_removed_is_no_fault():
    assert acknowledged(compacted=True).check(0, [(1, B), (2, C)], 0) == 1
    assert acknowledged(retention_bytes=1).check(0, [(2, C)], 2) == 2


def test_retention_that_takes_too_much_is_a_fault():
    log = acknowledged(retention_bytes=2000)
    log.check_retention(1)
    with pytest.raises(Fault, match="retention left"):
        log.check_retention(2)


def test_a_changed_value_is_a_fault():
    value = A.value().encode()
    assert Entry.parse(value) == A
    for changed in (value[:-1], value[:500] + b"\0" + value[501:], bytes(1000)):
        with pytest.raises(Fault, match="nobody wrote"):
            Entry.parse(changed)


@pytest.mark.parametrize("found", [None, 4, 7])
def test_a_commit_outside_what_was_acknowledged_and_sent_is_a_fault(found):
    with pytest.raises(Fault, match="5 was acknowledged"):
        Commits(attempted={"key": 6}, acknowledged={"key": 5}).check("key", found)


def test_an_acknowledgement_without_an_offset_counts_too():
    log, late = acknowledged(), A._replace(serial=3)
    log.observe(UNKNOWN_OFFSET, late)
    with pytest.raises(Fault, match="has lost Entry"):
        log.check(0, [(0, A), (1, B), (2, C)], 0)
    log.check(0, [(0, A), (1, B), (2, C), (3, late)], 0)


@pytest.mark.parametrize(
    "soak",
    [
        pytest.param(["crash", "--kills", "0"], id="the disk loses writes"),
        pytest.param(["cluster", "--faults", "0"], id="every node's disk loses writes"),
    ],
)
def test_a_soak_fails_when_it_is_sabotaged(soak):
    command = [sys.executable, "-m", "soak", *soak, "--sabotage"]
    done = subprocess.run(command, cwd=ROOT / "scripts", capture_output=True, text=True, check=False)
    verdict = done.stderr.splitlines()[-1]
    assert done.returncode == 1
    assert "has lost offset" in verdict, done.stderr


def test_the_stall_soak_fails_when_the_broker_pauses():
    with running_broker({}) as broker:
        admin = Admin(broker.address)
        succeed("create a topic", admin.create_topic("stall", PARTITIONS, {}))
        sender = Sender(broker.address, "stall")
        os.kill(broker.process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, broker.process.pid, os.WSTOPPED)
        resume = threading.Timer(0.5, os.kill, [broker.process.pid, signal.SIGCONT])
        resume.start()
        with pytest.raises(Fault, match="append 1 stalled"):
            time_appends(sender, seconds=1, limit_ms=50, choices=random.Random(1))
        resume.join()
