"""What became of each transaction, and the rules for what `read_committed` may see. No I/O."""

import enum
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.broker import Fault
from harness.wire import Partition
from soak.history import Entry, Log, check_order

Read = Sequence[tuple[int, Entry]]


class Outcome(enum.Enum):
    # It is open or aborted: its producer has not asked for a commit.
    ABORTED = "aborted"
    # A commit was asked for, and not acknowledged. It may go either way, but wholly.
    UNKNOWN = "unknown"
    COMMITTED = "committed"


@dataclass
class Transaction:
    writer: str
    # Counts upwards for each writer. It is also the offset that the transaction commits.
    number: int
    records: list[tuple[Partition, Entry]]
    outcome: Outcome = Outcome.ABORTED
    # The writer's committed offsets, once the transaction was over. `None` if they were not looked at.
    offsets_after: tuple[int, ...] | None = None

    def __str__(self) -> str:
        return f"transaction {self.number} of {self.writer}"


@dataclass
class Ledger:
    transactions: list[Transaction] = field(default_factory=list)
    # What was read while the faults went on.
    logs: dict[Partition, Log] = field(default_factory=dict)
    _origins: dict[Entry, tuple[Partition, Transaction]] = field(default_factory=dict)

    def begin(self, transaction: Transaction) -> None:
        self.transactions.append(transaction)
        self._origins.update({entry: (partition, transaction) for partition, entry in transaction.records})

    def observe(self, partition: Partition, offset: int, entry: Entry) -> Transaction:
        """A `read_committed` consumer got this record."""
        home, transaction = self._origins.get(entry, (None, None))
        if transaction is None or home != partition:
            raise Fault(f"nobody wrote {entry} to {partition}")
        if transaction.outcome == Outcome.ABORTED:
            raise Fault(f"an aborted read: {transaction}, at offset {offset} of {partition}")
        self._log(partition).observe(offset, entry)
        return transaction

    def _log(self, partition: Partition) -> Log:
        if partition not in self.logs:
            self.logs[partition] = Log(f"{partition[0]}-{partition[1]}")
        return self.logs[partition]

    def check(self, reads: Mapping[Partition, Read]) -> Counter[str]:
        """Judges a read of everything, after every transaction has ended. Gives how many ended in each way."""
        for partition in {*reads, *self.logs}:
            self._check_partition(partition, reads.get(partition, []))
        present = {entry for read in reads.values() for _, entry in read}
        took_effect = [self._took_effect(transaction, present) for transaction in self.transactions]
        check_offsets(zip(self.transactions, took_effect, strict=True))
        return Counter(transaction.outcome.value for transaction in self.transactions)

    def _check_partition(self, partition: Partition, read: Read) -> None:
        log = self._log(partition)
        earlier, earlier_end = set(log.entries), log.end()
        for offset, entry in read:
            self.observe(partition, offset, entry)
        check_order(log.name, read)
        now = {offset for offset, _ in read}
        if gone := earlier - now:
            raise Fault(f"{log.name} has lost offset {min(gone)}, which was read: {log.entries[min(gone)]}")
        if skipped := [offset for offset in now - earlier if offset < earlier_end]:
            raise Fault(f"the consumer of {log.name} was not given offset {min(skipped)}, which is committed")

    @staticmethod
    def _took_effect(transaction: Transaction, present: set[Entry]) -> bool:
        missing = [partition for partition, entry in transaction.records if entry not in present]
        if 0 < len(missing) < len(transaction.records):
            raise Fault(f"{transaction} is torn: it is {transaction.outcome.value}, and lacks records in {missing}")
        if missing and transaction.outcome == Outcome.COMMITTED:
            raise Fault(f"{transaction} was committed, and is lost")
        return not missing


def check_offsets(transactions: Iterable[tuple[Transaction, bool]]) -> None:
    """A writer's offsets are all those of its last transaction whose records can be read."""
    expected: dict[str, int] = defaultdict(int)
    for transaction, took_effect in transactions:
        if took_effect:
            expected[transaction.writer] = transaction.number
        wanted, found = expected[transaction.writer], transaction.offsets_after
        if found is not None and set(found) != {wanted}:
            raise Fault(f"after {transaction}, {transaction.outcome.value}, its offsets are {found} and not {wanted}")
