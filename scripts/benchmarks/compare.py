"""Runs each workload against Skidway and Apache Kafka in turn, and writes results/.

The default takes about 40 minutes and needs a quiet machine, fio, Java 17 and Maven.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

from . import (
    clean_start,
    end_to_end,
    machine,
    measure,
    page,
    placement,
    queues,
    recorder,
    retention,
    scrub,
    sweep,
    syncing,
    text,
    transactions,
)
from .measure import Length
from .results import DEFAULT_DIRECTORY, Results, Sample
from .rig import FAILURES, Rig, parser, positive, prepared, say, subset_of
from .rows import KAFKA, ROWS, Contender, Row, selected
from .servers import KAFKA_JVM_TUNING, Kafka, Server, kafka_provenance
from .targets import BETWEEN_CORES, COMPARED, HOSTS, PUBLISHED

BROKERS = ("skidway", "kafka")
# Seconds. A shorter step between two measurements gets no line of its own.
SHORT_STEP = 0.5


class Comparison:
    """Keeps one process of each broker for the whole run, paused while it is not being measured."""

    def __init__(self, rig: Rig, options: argparse.Namespace, results: Results) -> None:
        self.rig = rig
        self.options = options
        self.results = results
        self.rows = selected(options.only)
        self.length = Length(options.seconds)
        self.servers: dict[tuple[str, int, str], Server] = {}
        self.filler = None if options.no_cache_fill else machine.CacheFiller(rig.directory)
        self.runs = rig.directory / "runs"
        self.runs.mkdir()
        self.provenance = rig.provenance() | {"seconds": options.seconds}
        self.of_kafka = kafka_provenance(options.kafka_warmup, self.filler is not None) if needs_kafka(options) else {}

    def close(self) -> None:
        while self.servers:
            self.servers.popitem()[1].close()

    def run(self) -> Iterator[None]:
        """Yields whenever there is more to publish."""
        rounds = range(self.options.rounds)
        for number in rounds:
            for row in self.rows:
                if not row.runs_last and (number == 0 or row.kind != "cross-check"):
                    self._run_row(row, number)
            say(f"Round {number + 1} of {len(rounds)} is over")
            yield
        for row in self.rows:
            if row.kind == "end to end":
                for number in rounds:
                    self._run_row(row, number)
                yield
            elif row.kind in ("transactions", "queue"):
                self._run_on_syncing_pair(row)
                yield
            elif row.runs_last:
                self._run_on_own_broker(row)
                yield

    def _run_row(self, row: Row, number: int) -> None:
        contenders = [contender for contender in row.contenders if contender.broker in self.options.brokers]
        self.results.renew(row.name, self.provenance | (self.of_kafka if row.has_kafka else {}))
        # Neither broker is always the one that follows the other's deletions.
        for contender in contenders[:: -1 if number % 2 else 1]:
            try:
                self._measure(row, contender, number)
            except FAILURES as error:
                self._fail(row, contender.name, error)
                self._discard(contender)
        if row.fio:
            self._measure_disk(row, row.fio)

    def _run_on_own_broker(self, row: Row) -> None:
        window = {"recorder": recorder.WINDOW, "scrub": scrub.WINDOW}.get(row.kind)
        self.results.renew(row.name, self.provenance | ({"seconds": window} if window else {}))
        if "skidway" not in self.options.brokers:
            return
        if row.kind == "placement":
            samples = placement.measure(self.rig, self.options.override, self.length.seconds, self.options.rounds)
        elif row.kind == "recorder":
            samples = recorder.measure(self.rig, self.options.override, self.options.pairs)
        elif row.kind == "scrub":
            samples = scrub.measure(self.rig, self.options.override, min(self.options.pairs, scrub.PAIRS))
        else:
            samples = clean_start.measure(self.rig, self.options.override, self.options.rounds)
        try:
            for name, sample in samples:
                self._add(row, name, sample)
        except FAILURES as error:
            self._fail(row, "skidway", error)

    def _run_on_syncing_pair(self, row: Row) -> None:
        options, warmup = self.options, min(self.options.kafka_warmup, syncing.LONGEST_WARMUP)
        own = {"kafka_warmup_seconds": warmup, "cache_filled": False} if self.of_kafka else {}
        self.results.renew(row.name, self.provenance | self.of_kafka | own)
        rounds_of = queues.measure if row.kind == "queue" else transactions.measure
        samples = rounds_of(self.rig, options.brokers, options.override, self.length, options.rounds, warmup)
        try:
            for name, sample in samples:
                self._add(row, name, sample)
        except FAILURES as error:
            self._fail(row, "either broker", error)

    def _measure(self, row: Row, contender: Contender, number: int) -> None:
        if row.kind == "start":
            # Kafka's own default heap: the tuned one would be resident from the start.
            fresh = self.rig.skidway() if contender.broker == "skidway" else self._kafka(jvm_options="")
            self._add(row, contender.name, measure.start(fresh))
            return
        server = self._server(contender)
        if self.filler and contender.broker == "kafka":
            self.filler.top_up()
            say("The page cache is full", if_longer_than=SHORT_STEP)
        with server.awake():
            if row.kind == "cross-check":
                ours, theirs = measure.cross_check(self.rig, server, self.length)
                self._add(row, contender.name, ours)
                self._add(row, f"{contender.name}-by-kafka-tools", theirs)
            elif row.kind == "end to end":
                self._add(row, contender.name, self._end_to_end(server, contender, number))
            elif row.kind == "sweep":
                fill = self.filler.top_up if self.filler and contender.broker == "kafka" else lambda: None
                measure.sweep(self.rig, server, row, self.length, self._run_of(row, contender), fill)
                say(f"{row.name}, {contender.name}: a trial at each rate")
            else:
                check = row.kind != "flat out" or (number == 0 and contender.broker == "skidway")
                length, run = Length(self.length.seconds, row.half_window), self._run_of(row, contender)
                self._add(row, contender.name, measure.workload(self.rig, server, row, contender, length, check, run))
            self._clear_up(server, contender)

    def _run_of(self, row: Row, contender: Contender) -> Path:
        """Where the generator gathers the trials of all rounds."""
        return self.runs / f"{row.name}.{contender.name}.json"

    def _end_to_end(self, server: Server, contender: Contender, number: int) -> Sample:
        topic = end_to_end.topic_with(server, contender.partitions)
        say(f"{topic} is there", if_longer_than=SHORT_STEP)
        if number == 0 and contender == KAFKA:
            # `skidway bench` opens no fetch session, so that code is still cold.
            end_to_end.measure(server, topic, self.options.kafka_warmup / 4)
            say("Kafka is warm for the Java clients")
        machine.settle(self.rig.directory, 0.3)
        return end_to_end.measure(server, topic, self.length.seconds)

    def _clear_up(self, server: Server, contender: Contender) -> None:
        with self._filling_cache(contender):
            server.wait_for_deletions()
            say("The topic is gone", if_longer_than=SHORT_STEP)
        say("The page cache is full", if_longer_than=SHORT_STEP)

    def _filling_cache(self, contender: Contender) -> AbstractContextManager[None]:
        return self.filler.filling() if self.filler and contender.broker == "kafka" else nullcontext()

    def _measure_disk(self, row: Row, direction: str) -> None:
        size = self.length.backlog if direction == "read" else 32 * machine.GIB
        size = min(size, int(self.length.flat_out * 4 * machine.GIB))
        seconds = self.length.warmup + self.length.flat_out
        try:
            rate = machine.fio(self.rig.directory, self.rig.cores[0], direction, seconds, size)
            self._add(row, "fio", {"mib_per_second": rate})
        except FAILURES as error:
            self._fail(row, "fio", error)

    def _add(self, row: Row, name: str, sample: Sample) -> None:
        self.results.add(row.name, name, sample)
        say(f"{row.name}, {name}: {text.in_one_line(sample)}")

    def _fail(self, row: Row, name: str, error: Exception) -> None:
        self.results.add_error(row.name, name, error)
        say(f"{row.name}, {name} FAILED: {error}")

    def _kafka(self, jvm_options: str) -> Kafka:
        return Kafka(self.rig.directory, self.rig.cores[:1], jvm_options)

    def _server(self, contender: Contender) -> Server:
        key = contender.process
        if key not in self.servers:
            if contender.broker == "skidway":
                host = [f"skidway.io={contender.io}"] if contender.io else []
                self.servers[key] = self.rig.skidway([*self.options.override, *host], contender.core_count)
            else:
                self.servers[key] = self._kafka(KAFKA_JVM_TUNING)
            if "tls" in self.options.only:
                self.servers[key].offer_tls()
            with self._filling_cache(contender):
                self.servers[key].start()
                say(f"{self.servers[key].label} has started", if_longer_than=SHORT_STEP)
                if contender.broker == "kafka":
                    self._warm_up(self.servers[key])
        return self.servers[key]

    def _discard(self, contender: Contender) -> None:
        """A failure must not spoil later rows. Kafka takes minutes to warm again, so it stays if it lives."""
        key = contender.process
        if key in self.servers and (contender.broker == "skidway" or not self.servers[key].is_running()):
            self.servers.pop(key).close()

    def _warm_up(self, kafka: Server) -> None:
        """Small requests call the common code most often; then every path that a row takes gets its turn."""
        half = self.options.kafka_warmup / 2
        runs = [
            (f"{row.workload or row.name} {each.arguments}", each.tls)
            for row in self.rows
            for each in row.contenders
            if each.broker == "kafka" and row.kind in ("flat out", "paced", "sweep")
        ]
        schedule = [(run, min(half / len(runs), 5)) for run in runs]
        rest = 2 * half - sum(seconds for _, seconds in schedule)
        for (arguments, tls), seconds in [
            (("small --consumers 1 --join-groups=false", False), rest / 4),
            (("small --consumers 1 --join-groups=false --acks all --idempotent", False), rest / 4),
            *schedule,
            (("small", False), rest / 2),
        ]:
            self.rig.bench(kafka, f"{arguments} --warmup 0 --duration {seconds:.3f}s --no-check", tls=tls)
        say(f"Kafka is warm, after {self.options.kafka_warmup:g} s of load")
        kafka.wait_for_deletions()
        kafka.pause()

    def publish_runs(self, directory: Path) -> None:
        """Replaces the whole results and the reports of the rows that have been measured, and of no others."""
        for row in (row for row in self.rows if self.results.is_renewed(row.name)):
            drawn = []
            for contender in row.contenders:
                run = self._run_of(row, contender)
                (directory / "runs" / run.name).unlink(missing_ok=True)
                if run.exists():
                    copy = self.rig.publish(run, directory)
                    drawn += [copy] if contender.kind is None else []
            if row.charted:
                self.rig.report(drawn, directory, row.name)


def needs_kafka(options: argparse.Namespace) -> bool:
    return "kafka" in options.brokers and any(row.has_kafka for row in selected(options.only))


def parse_options() -> argparse.Namespace:
    flags = parser("scripts/compare.sh", __doc__)
    flags.add_argument(
        "--only", type=subset_of(list(ROWS)), default=list(ROWS), metavar="ROW,...", help=", ".join(ROWS)
    )
    flags.add_argument(
        "--brokers",
        type=subset_of(BROKERS),
        default=list(BROKERS),
        metavar="LIST",
        help="with one alone, its figures are printed beside the other's saved ones, and nothing is written",
    )
    flags.add_argument(
        "--override", action="append", default=[], metavar="KEY=VALUE", help="a Skidway setting; nothing is written"
    )
    flags.add_argument("--kafka-warmup", type=positive(float), default=80, metavar="SECONDS", help="(80)")
    flags.add_argument(
        "--pairs", type=positive(int), default=70, help="of trials in the rows recorder (70) and scrub (6 at most)"
    )
    flags.add_argument("--no-cache-fill", action="store_true", help="do not keep the page cache full for Kafka")
    flags.add_argument(
        "--retention", metavar="TIME", help="instead, run Skidway for this long (30m) while retention deletes"
    )
    flags.add_argument("--page", action="store_true", help="measure nothing, and write the page again")
    options = flags.parse_args()
    if options.pairs < 2:
        flags.error("--pairs must be 2 or more, to show the noise")
    return options


def main() -> int:
    options = parse_options()
    directory = options.results or DEFAULT_DIRECTORY
    if options.page:
        page.write(directory)
        return 0
    if options.retention:
        with prepared(options.data_dir) as rig:
            return retention.run(rig, options.retention, directory)

    publish = len(options.brokers) == len(BROKERS) and not options.override
    results, saved = Results(directory, "compare"), Results(directory, "compare")
    rows = selected(options.only)
    programs = ["fio"] if any(row.fio for row in rows) else []
    programs += ["openssl"] if "tls" in options.only else []
    programs += ["java"] if needs_kafka(options) or "end-to-end" in options.only else []
    with prepared(options.data_dir, programs) as rig, closing(Comparison(rig, options, results)) as comparison:
        for _ in comparison.run():
            if publish:
                results.save()
                comparison.publish_runs(directory)
                page.write(directory)
        if "sweep" in options.only:
            print(sweep.table(comparison.runs), end="\n\n")
    if "recorder" in options.only:
        print(recorder.table(results), end="\n\n")
    if "scrub" in options.only:
        print(scrub.table(results), end="\n\n")
    names = [row.name for row in rows]
    for name in names:
        results.rows[name]["samples"] = saved.rows.get(name, {}).get("samples", {}) | results.rows[name]["samples"]
    if lines := [line for line in COMPARED + PUBLISHED + HOSTS + BETWEEN_CORES if line.row in names]:
        print(text.table(results, lines))
    return int(results.has_new_errors())


if __name__ == "__main__":
    sys.exit(main())
