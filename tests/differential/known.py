"""The differences that are meant. docs/compatibility.md gives the reason for each, under the same name."""

import re
from dataclasses import dataclass

from .compare import Difference


@dataclass(frozen=True)
class Rule:
    """Regular expressions, each for the whole of that part of a difference."""

    api: str
    path: str
    kafka: str
    skidway: str
    case: str = ".*"

    def covers(self, difference: Difference) -> bool:
        return all(re.fullmatch(pattern, str(getattr(difference, part))) for part, pattern in vars(self).items())


ANY, CODE, ITEM = ".*", r"(.*\.)?ErrorCode", r".*\]"
CONFIGS = "(Incremental)?AlterConfigs"
WRONG_ACL = "an ACL with .*|a filter with code .*"

KNOWN = {
    "requests": [Rule("ApiVersions", r"ApiKeys\[\d+\](\.M..Version)?", ANY, ANY)],
    "features": [Rule("ApiVersions", r"(Supported|Finalized)Features.*", ANY, ANY)],
    "fetch-sessions": [Rule("Fetch", "ErrorCode", "0", "70", "another connection")],
    "created-at-once": [Rule("Metadata", CODE, "3", "0|17", "creation by asking")],
    "internal-topics": [Rule("CreatePartitions", CODE, "0", "42", "internal topic")],
    "min-isr-source": [
        Rule("CreateTopics|DescribeConfigs", r".*Configs\[min.insync.replicas\]\.(ConfigSource|Synonyms.*)", ANY, ANY),
        Rule("AlterConfigs", CODE, "40", "0", "no minimum"),
    ],
    "broker-settings": [
        Rule("DescribeConfigs", r"Results\[0 4\]\.Configs.*", ANY, ANY, "every broker setting"),
        Rule("IncrementalAlterConfigs", CODE, "0", "42", "other broker settings"),
    ],
    "delete-delay": [Rule("CreateTopics|DescribeConfigs", r".*Configs\[file.delete.delay.ms\].*Value", "60000", "0")],
    "other-resources": [Rule(f"DescribeConfigs|{CONFIGS}", CODE, "0", "42", "other kinds of resource")],
    "group-settings": [
        Rule("IncrementalAlterConfigs", CODE, "0", "40", "a group setting without effect"),
        Rule("IncrementalAlterConfigs", CODE, "0", "40", "a dead-letter topic"),
        Rule("DescribeConfigs", r".*\[consumer.assignor.offload.enable\]", ANY, "absent"),
        Rule("DescribeConfigs", r".*\[streams.assignor.name\]\.Synonyms\[\d\]\.Name", "group.streams.assignors", ANY),
    ],
    "tasks-sent-again": [Rule("StreamsGroupHeartbeat", ".*Tasks", "None", ANY, "tasks that it has missed")],
    "mended-batches": [
        Rule("Fetch", r".*Records\[0\]\.Attributes", "64", "0", "marked with a delete horizon"),
        Rule("Fetch", r".*\.OffsetDelta", "1", "0", "misnumbered"),
        Rule("Produce|Fetch", ANY, "-1|0|absent", ANY, "misnumbered, compressed"),
    ],
    "largest-time": [
        Rule("ListOffsets", r".*\.(Offset|Timestamp|LeaderEpoch)", ANY, ANY, "largest time after a deletion")
    ],
    "odd-readers": [
        Rule("Fetch", CODE, "6", "0", "not a replica"),
        Rule("Fetch", r".*\.CurrentLeader\..*", "-1", "0", "not a replica"),
        Rule("Fetch|ListOffsets", CODE, "-1", "0", "unknown isolation level"),
    ],
    "group-without-offsets": [Rule("DeleteGroups", CODE, "0", "69", "no offsets left")],
    "fencing-at-once": [Rule("InitProducerId", "ErrorCode", "51", "0", "a transaction is open")],
    "half-transactional": [
        Rule("Produce", CODE, "0", "49", "transactional without a producer"),
        Rule("Produce", CODE, "45", "0", "a plain batch after a refused one"),
    ],
    "assignment-sent-again": [Rule("ConsumerGroupHeartbeat", "Assignment", "None", "{.*")],
    "previous-epoch": [Rule("ConsumerGroupHeartbeat", "ErrorCode", "110", "0", "an earlier epoch")],
    "last-assignment": [Rule("DescribeGroups", r".*\.MemberAssignment", ANY, "b''", "syncing")],
    "form-of-a-member-id": [Rule("JoinGroup", "MemberId", "<member None .*", "<member .*", "both protocols at once")],
    "subscriptions-in-a-rebalance": [Rule("OffsetDelete", CODE, "86", "0", "its reader has just left")],
    "ids-in-metadata": [Rule("Metadata", ANY, ANY, ANY, "odd use of ids")],
    "repeats": [
        Rule(ANY, r".* again\]", ANY, "absent", "repeats"),
        Rule("Produce|Fetch", ANY, ANY, ANY, "a partition twice"),
        Rule("OffsetFetch", CODE, "0", "42", "repeats"),
        Rule("ListOffsets", r".* again\]", "absent", ".*'ErrorCode': 42.*"),
        Rule("DeleteAcls", r"FilterResults\[1\]\.MatchingAcls\[.*\]", ANY, "absent", "repeats"),
        Rule("DeleteTopics", ANY, "42|absent", "0|.*'ErrorCode': 100.*", "by name and by id"),
    ],
    "start-offset-of-a-refusal": [Rule("Produce", r".*\.LogStartOffset", r"\d+", "-1", ANY)],
    "time-of-a-retry": [Rule("Produce", r".*\.LogAppendTimeMs", r"\d+", "-1")],
    "no-aborted-transactions": [Rule("Fetch", r".*\.AbortedTransactions", r"None|\[\]", r"None|\[\]")],
    "named-errors": [
        Rule("Produce", CODE, "-1", "2|76|87", "short length|unknown codec|not in codec ."),
        Rule("IncrementalAlterConfigs", CODE, "-1", "42", "unknown operation"),
        Rule("ShareFetch", "ErrorCode", "-1", "0", "unknown partition"),
        Rule("OffsetFetch", CODE, "-1", "25", "an epoch without a member"),
        Rule("CreateAcls", CODE, "-1", "42", WRONG_ACL),
        Rule("(Create|Describe|Delete)Acls", "ErrorCode", "closed", "42|absent", WRONG_ACL),
        Rule("DescribeAcls", "ErrorCode", "0", "42", WRONG_ACL),
        Rule("Produce", "ErrorCode", "closed", "absent", "retired version"),
    ],
    "refusals-list-nothing": [
        Rule("(Alter|List)PartitionReassignments|DescribeUserScramCredentials", ITEM, ANY, "absent", "limited user"),
    ],
    "rights-in-transactions": [Rule("Produce", CODE, "53", "29", "limited user")],
    "credentials": [
        Rule("AlterUserScramCredentials", CODE, "92", "0", "both mechanisms"),
        Rule("AlterUserScramCredentials", CODE, "0", "93", "useless credential"),
    ],
    "unknown-user": [Rule("SaslAuthenticate", "First.ErrorCode|Last", "58|absent", "0|.*: 58,.*", "unknown user")],
    "login-out-of-turn": [
        Rule(ANY, "ErrorCode", ANY, "closed", "no password|greeting after the handshake|two handshakes"),
        Rule("ApiVersions", "ErrorCode", "closed", "0", "two greetings"),
    ],
    "share-start": [Rule("DescribeShareGroupOffsets", r".*\.StartOffset", r"\d+", r"\d+", "after answers")],
    "late-acknowledgement": [Rule("ShareAcknowledge", CODE, "0", "121", "done with")],
    "share-state": [
        Rule("ReadShareGroupState(Summary)?", r".*\.Tag1000[01]", "absent", ANY),
        Rule("(Read|Write)ShareGroupState", CODE, "42", "3", "unknown topic"),
    ],
    "quorum-of-one": [
        Rule("DescribeQuorum", r"Nodes\[0\].Listeners\[CONTROLLER\]", ANY, "absent"),
        Rule("(Add|Remove)RaftVoter", "ErrorCode", "35", "42", "voters"),
    ],
}


def explain(difference: Difference) -> str | None:
    return next((name for name, rules in KNOWN.items() if any(rule.covers(difference) for rule in rules)), None)
