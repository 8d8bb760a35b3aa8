"""Messages to bytes and back. A message is a dictionary, with the field names of Kafka's schemas."""

import struct
from uuid import UUID

from .schemas import Field

NUMBER_CODES = {"bool": "?", "int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q", "float64": "d"}
NUMBERS = {name: struct.Struct(f">{code}") for name, code in NUMBER_CODES.items()}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


class Writer:
    """Leaves out the fields that its version lacks, and writes a null wherever it is given one."""

    def __init__(self, version: int, is_flexible: bool) -> None:
        self.version, self.is_flexible = version, is_flexible

    def structure(self, fields: list[Field], values: dict) -> bytes:
        unknown = values.keys() - {field.name for field in fields}
        assert not unknown, f"no such fields: {unknown}"
        plain, tagged = [], []
        for field in fields:
            if self.version not in field.versions:
                continue
            if field.tag is None:
                value = values[field.name] if field.name in values else field.default(self.version)
                plain.append(self._field(field, value))
            elif field.name in values:
                data = self._field(field, values[field.name])
                tagged.append((field.tag, varint(field.tag) + varint(len(data)) + data))
        if self.is_flexible:
            plain += [varint(len(tagged)), *(data for _, data in sorted(tagged))]
        return b"".join(plain)

    def _field(self, field: Field, value) -> bytes:
        if field.is_array:
            return self._length(field, value, "int32") + b"".join(self._item(field, item) for item in value or [])
        if field.fields and field.is_nullable:
            return b"\xff" if value is None else b"\x01" + self._item(field, value)
        return self._item(field, value)

    def _item(self, field: Field, value) -> bytes:
        if field.fields:
            return self.structure(field.fields, value)
        if field.type in NUMBERS:
            return NUMBERS[field.type].pack(value)
        if field.type == "uuid":
            return value.bytes
        data = value.encode() if isinstance(value, str) else value
        return self._length(field, data, "int16" if field.type == "string" else "int32") + (data or b"")

    def _length(self, field: Field, value, plain_type: str) -> bytes:
        length = -1 if value is None else len(value)
        is_compact = self.is_flexible and not field.is_never_compact
        return varint(length + 1) if is_compact else NUMBERS[plain_type].pack(length)


class Reader:
    """Gives an absent tagged field its default."""

    def __init__(self, data: bytes, version: int = 0, is_flexible: bool = False) -> None:
        self.data, self.position, self.version, self.is_flexible = data, 0, version, is_flexible

    def take(self, size: int) -> bytes:
        self.position += size
        assert self.position <= len(self.data), "the message ends early"
        return self.data[self.position - size : self.position]

    def rest(self) -> bytes:
        return self.take(len(self.data) - self.position)

    def number(self, type_name: str):
        layout = NUMBERS[type_name]
        return layout.unpack(self.take(layout.size))[0]

    def varint(self) -> int:
        byte = self.take(1)[0]
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7

    def structure(self, fields: list[Field]) -> dict:
        present = [field for field in fields if self.version in field.versions]
        values = {}
        for field in present:
            values[field.name] = self._field(field) if field.tag is None else field.default(self.version)
        for _ in range(self.varint() if self.is_flexible else 0):
            tag, size = self.varint(), self.varint()
            if field := next((field for field in present if field.tag == tag), None):
                values[field.name] = self._field(field)
            else:
                values[f"Tag{tag}"] = self.take(size)
        return values

    def _field(self, field: Field):
        if field.is_array:
            count = self._length("int32")
            return None if count < 0 else [self._item(field) for _ in range(count)]
        if field.fields and field.is_nullable and self.number("int8") < 0:
            return None
        return self._item(field)

    def _item(self, field: Field):
        if field.fields:
            return self.structure(field.fields)
        if field.type in NUMBERS:
            return self.number(field.type)
        if field.type == "uuid":
            return UUID(bytes=self.take(16))
        size = self._length("int16" if field.type == "string" else "int32")
        if size < 0:
            return None
        return self.take(size).decode() if field.type == "string" else self.take(size)

    def _length(self, plain_type: str) -> int:
        return self.varint() - 1 if self.is_flexible else self.number(plain_type)
