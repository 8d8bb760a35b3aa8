"""The soaks fail when they should."""

import os
import random
import signal
import struct
import subprocess
import sys
import threading

import pytest

from harness.broker import PATIENCE, ROOT, Fault, running_broker, wait_for
from soak import files, transactions
from soak.history import UNKNOWN_OFFSET, Batch, Commits, Entry, GroupOffsets, Log, check_replicas
from soak.ledger import Ledger, Outcome, Transaction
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


def group_offsets(may_repeat=False):
    offsets = GroupOffsets()
    for offset in (5, 8):
        offsets.sending({"key": offset})
        offsets.acknowledge({"key": offset}, may_repeat)
    return offsets


@pytest.mark.parametrize(("found", "complaint"), [(0, "from 8 to 0"), (5, "from 8 to 5"), (9, "nobody sent")])
def test_a_wrong_offset_of_a_group_is_a_fault(found, complaint):
    with pytest.raises(Fault, match=complaint):
        group_offsets().check("key", 8, found)


def test_a_commit_that_was_sent_twice_may_land_late():
    group_offsets(may_repeat=True).check("key", 8, 5)


FIRST, SECOND, THIRD = Batch(range(2), 2, "a"), Batch(range(2, 3), 1, "b"), Batch(range(3, 5), 2, "c")


@pytest.mark.parametrize(
    ("copy", "may_shrink", "needed", "complaint"),
    [
        ([FIRST, SECOND], False, [], "end at different offsets"),
        ([], True, [], "end at different offsets"),
        ([FIRST, SECOND._replace(digest="x"), THIRD], False, [], "differ at offset 2"),
        ([FIRST, SECOND._replace(digest="x"), THIRD], True, [], "differ at offset 2"),
        ([FIRST, THIRD], False, [], "differ at offset 2"),
        ([SECOND, THIRD], False, [], "differ at offset 0"),
        ([FIRST, THIRD], True, [2], "node 1 lacks offset 2"),
        ([FIRST, SECOND._replace(record_count=0), THIRD], True, [2], "node 1 lacks offset 2"),
    ],
)
def test_replicas_that_differ_are_a_fault(copy, may_shrink, needed, complaint):
    with pytest.raises(Fault, match=complaint):
        check_replicas("topic-0", {0: [FIRST, SECOND, THIRD], 1: copy}, may_shrink, needed)


def test_each_replica_may_compact_by_itself():
    compacted = [FIRST._replace(record_count=1, digest="x"), THIRD]
    assert check_replicas("topic-0", {0: [FIRST, SECOND, THIRD], 1: compacted}, True, [1, 4]) == 1


def test_markers_may_differ_in_their_delete_horizon_but_not_in_their_outcome():
    def marker(is_commit, horizon):
        attributes, base_time, time_delta = (0x70, horizon, b"\xff\x01") if horizon else (0x30, 1000, b"\0")
        record = b"\0" + time_delta + struct.pack(">bbhhbhib", 0, 8, 0, is_commit, 12, 0, 3, 0)
        header = struct.pack(
            ">qiibIhiqqqhii", 7, 50 + len(record), 2, 2, horizon, attributes, 0, base_time, 1000, 5, 1, -1, 1
        )
        return files.lasting_part(header + bytes([2 * len(record)]) + record)

    assert marker(True, 0) == marker(True, 1128) == marker(True, 1129) != marker(False, 1128)


LEFT, RIGHT = ("topic", 0), ("topic", 1)
D = A._replace(serial=3)
ONLY_THE_FIRST = {LEFT: [(0, A)], RIGHT: [(0, B)]}
BOTH = {LEFT: [(0, A), (2, C)], RIGHT: [(0, B), (2, D)]}


def two_transactions(outcome, offsets_after):
    """The first is committed. The arguments are those of the second."""
    ledger = Ledger()
    ledger.begin(Transaction("writer", 1, [(LEFT, A), (RIGHT, B)], Outcome.COMMITTED, (1, 1)))
    ledger.begin(Transaction("writer", 2, [(LEFT, C), (RIGHT, D)], outcome, offsets_after))
    return ledger


@pytest.mark.parametrize(
    ("outcome", "offsets_after", "reads", "complaint"),
    [
        (Outcome.ABORTED, (1, 1), BOTH, "an aborted read"),
        (Outcome.COMMITTED, (2, 2), ONLY_THE_FIRST, "committed, and is lost"),
        (Outcome.COMMITTED, (2, 2), BOTH | {RIGHT: [(0, B)]}, "torn"),
        (Outcome.UNKNOWN, (2, 2), BOTH | {RIGHT: [(0, B)]}, "torn"),
        (Outcome.COMMITTED, (2, 2), BOTH | {LEFT: [(0, A), (2, C), (3, C)]}, "twice"),
        (Outcome.COMMITTED, (2, 2), BOTH | {LEFT: [(0, C), (2, A)]}, "reordered"),
        (Outcome.COMMITTED, (2, 2), {LEFT: BOTH[RIGHT], RIGHT: BOTH[LEFT]}, "nobody wrote"),
        (Outcome.COMMITTED, (1, 1), BOTH, "and not 2"),
        (Outcome.COMMITTED, (2, 1), BOTH, "and not 2"),
        (Outcome.ABORTED, (2, 2), ONLY_THE_FIRST, "and not 1"),
        (Outcome.UNKNOWN, (2, 2), ONLY_THE_FIRST, "and not 1"),
        (Outcome.UNKNOWN, (1, 1), BOTH, "and not 2"),
    ],
)
def test_a_wrong_transaction_is_a_fault(outcome, offsets_after, reads, complaint):
    with pytest.raises(Fault, match=complaint):
        two_transactions(outcome, offsets_after).check(reads)


def test_an_unknown_outcome_may_go_either_way():
    for offsets_after, reads in [((2, 2), BOTH), ((1, 1), ONLY_THE_FIRST)]:
        assert two_transactions(Outcome.UNKNOWN, offsets_after).check(reads) == {"committed": 1, "unknown": 1}


@pytest.mark.parametrize(("reads", "complaint"), [(ONLY_THE_FIRST, "lost offset 2"), (BOTH, "not given offset 0")])
def test_a_later_read_must_agree_with_what_was_read_before(reads, complaint):
    ledger = two_transactions(Outcome.UNKNOWN, None)
    ledger.observe(LEFT, 2, C)
    with pytest.raises(Fault, match=complaint):
        ledger.check(reads)


def test_the_transactional_workload_fails_when_its_consumer_reads_uncommitted_records():
    with running_broker(transactions.SETTINGS) as broker:
        workload = transactions.Transactions(broker.address, seed=1, isolation="read_uncommitted")
        with pytest.raises(Fault, match="an aborted read"):
            wait_for("the consumer complains", workload.check_workers)
        with pytest.raises(Fault, match="an aborted read"):
            workload.stop()


def test_the_transactional_workload_fails_when_a_last_stable_offset_is_stuck(monkeypatch):
    with running_broker(transactions.SETTINGS) as broker:
        workload = transactions.Transactions(broker.address, seed=1)
        workload.await_progress()
        workload.stop()
        producer = transactions.started_producer(broker.address, "dawdler", timeout_seconds=600)
        producer.begin_transaction()
        producer.produce("orders", b"open", partition=0)
        assert producer.flush(PATIENCE) == 0
        with monkeypatch.context() as patch:
            patch.setattr("harness.broker.PATIENCE", 2)
            with pytest.raises(Fault, match="no last stable offset is stuck"):
                workload.check()


def test_only_what_a_node_does_not_claim_to_have_synced_is_cut():
    with running_broker({}) as broker:
        admin = Admin(broker.address)
        succeed("create a topic", admin.create_topic("topic", 1, {}))
        assert Sender(broker.address, "topic").send(0, bytes(files.DIRECT_BYTES)).error() is None
        wait_for("the checkpoint has it", lambda: files.claimed_as_synced(broker.data_dir, LEFT) == 1)
        broker.kill()
        assert files.cut_unsynced_tail(broker.data_dir, LEFT, range(1), random.Random(1)) == 0
        for claim in [*broker.data_dir.glob("skidway-checkpoint*"), *broker.data_dir.glob("*/*.snapshot")]:
            claim.unlink()
        assert files.cut_unsynced_tail(broker.data_dir, LEFT, range(1), random.Random(1)) > 0
        assert files.stored_batches(broker.data_dir, LEFT) == []


@pytest.mark.parametrize(
    "soak",
    [
        pytest.param(["crash", "--kills", "0"], id="the disk loses writes"),
        pytest.param(["cluster", "--faults", "0", "--drivers", "--no-transactions"], id="an unclean election"),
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
