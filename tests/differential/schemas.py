"""Kafka's own descriptions of its messages, read from the kafka-clients jar."""

import json
import re
import subprocess
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from uuid import UUID

from harness.drivers import KAFKA_SCRIPT

NO_UUID = UUID(int=0)
ZEROS = {"bool": False, "string": "", "bytes": b"", "records": b"", "uuid": NO_UUID}


def versions(text: str) -> range:
    if text == "none":
        return range(0)
    if text.endswith("+"):
        return range(int(text[:-1]), 1 << 15)
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


class Field:
    """`type` is that of the items if it is an array, and `fields` is empty unless that type is a structure."""

    def __init__(self, spec: dict, shared: dict[str, list]) -> None:
        self.name = spec["name"][0].upper() + spec["name"][1:]
        self.is_array = spec["type"].startswith("[]")
        self.type = spec["type"].removeprefix("[]")
        self.versions = versions(spec["versions"])
        self.tag = int(spec["tag"]) if "tag" in spec else None
        self.is_nullable = "nullableVersions" in spec
        self.is_never_compact = spec.get("flexibleVersions") == "none"
        self.fields = [Field(inner, shared) for inner in spec.get("fields", shared.get(self.type, []))]
        self._default = str(spec.get("default", ""))

    def default(self, version: int) -> object:
        if self._default == "null":
            return None
        if self.is_array:
            return []
        if self.fields:
            return {field.name: field.default(version) for field in self.fields if version in field.versions}
        if not self._default:
            return ZEROS.get(self.type, 0)
        if self.type == "bool":
            return self._default.lower() == "true"
        return self._default if self.type == "string" else int(self._default, 0)


@dataclass(frozen=True)
class Api:
    name: str
    key: int
    versions: range
    flexible: range
    request: list[Field]
    response: list[Field]


@cache
def _specs() -> dict[str, dict]:
    libraries = Path(subprocess.check_output([KAFKA_SCRIPT, "classpath"], text=True).strip()).parent
    with zipfile.ZipFile(next(libraries.glob("kafka-clients-*.jar"))) as jar:
        texts = [jar.read(name).decode() for name in jar.namelist() if re.fullmatch(r"common/message/\w+\.json", name)]
    specs = [json.loads(re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)) for text in texts]
    return {spec["name"]: spec for spec in specs}


@cache
def fields_of(message: str) -> list[Field]:
    spec = _specs()[message]
    shared = {struct["name"]: struct["fields"] for struct in spec.get("commonStructs", [])}
    return [Field(field, shared) for field in spec.get("fields", [])]


@cache
def apis() -> dict[str, Api]:
    def describe(name: str, spec: dict) -> Api:
        ranges = versions(spec["validVersions"]), versions(spec.get("flexibleVersions", "none"))
        return Api(name, spec["apiKey"], *ranges, fields_of(f"{name}Request"), fields_of(f"{name}Response"))

    requests = {name.removesuffix("Request"): spec for name, spec in _specs().items() if spec["type"] == "request"}
    return {name: describe(name, spec) for name, spec in requests.items()}


def api_with_key(key: int) -> Api:
    return next(api for api in apis().values() if api.key == key)
