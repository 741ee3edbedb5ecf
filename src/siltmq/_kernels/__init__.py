"""Compiled inner loops: work per record, per index entry or per partition. No policy."""

Bytes = bytes | bytearray | memoryview
