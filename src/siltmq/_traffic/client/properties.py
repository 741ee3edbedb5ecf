"""How to reach a cluster: client properties from a file and from the command line."""

import os
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from siltmq._config.entry import Entry, SettingError, option_entry
from siltmq._config.files import read_properties
from siltmq._traffic.client.java_properties import translate

# The file may be a live application's. With these we would join its group or fence its producer.
_NEVER_TAKEN = re.compile(
    r"group\..*|transaction(al)?\..*|(enable\.)?auto\.(commit|offset).*|allow\.auto\.create\.topics"
    r"|partition\.assignment\.strategy|enable\.partition\.eof|delivery\.report\.only\.error"
    r"|session\.timeout\.ms|heartbeat\.interval\.ms|max\.poll\.interval\.ms"
)
_UNKNOWN = re.compile(r'No such configuration property: "(.*?)(?:"$|" |$)', re.DOTALL)
_FILES = "ssl.ca.location", "ssl.certificate.location", "ssl.key.location"
_CASES = {"sasl.mechanism": str.upper, "acks": str.lower, "enable.idempotence": str.lower}
_COMMON = """
    bootstrap.servers security.protocol sasl.mechanism sasl.username sasl.password sasl.jaas.config
    ssl.ca.location ssl.certificate.location ssl.key.location ssl.key.password ssl.keystore.location
    ssl.keystore.password ssl.keystore.type ssl.truststore.location ssl.truststore.password
    ssl.truststore.type ssl.endpoint.identification.algorithm client.id client.rack acks linger.ms
    batch.size compression.type enable.idempotence isolation.level message.max.bytes
"""


class Properties:
    """Later ones win: the file, then the pairs, then the address."""

    def __init__(
        self, bootstrap: str | None, path: Path | None = None, pairs: Sequence[str] = ()
    ) -> None:
        entries = [*(read_properties(path) if path else ()), *map(_pair_entry, pairs)]
        if bootstrap is not None:
            entries.append(Entry("bootstrap.servers", bootstrap, "--bootstrap"))
        entries = list(map(_tidied, entries))
        given = {each.key: each for each in entries}
        self._entries = {
            key: entry._replace(key=key, value=_CASES.get(key, str)(value))
            for entry in entries
            if given[entry.key] is entry and not _NEVER_TAKEN.fullmatch(entry.key)
            for key, value in translate(entry, given)
        }
        self.values = {key: str(entry.value) for key, entry in self._entries.items()}
        """By librdkafka's names."""
        if not self.values.get("bootstrap.servers"):
            raise SettingError("name the cluster with --bootstrap HOST:PORT")
        is_sasl = self.values.get("security.protocol", "").lower().startswith("sasl")
        if (login := self._entries.get("sasl.username")) and not is_sasl:
            raise login.error("a login needs security.protocol=SASL_SSL or SASL_PLAINTEXT")
        if is_sasl and "sasl.mechanism" not in self.values:
            protocol = self._entries["security.protocol"]
            raise protocol.error("SASL needs a sasl.mechanism, such as PLAIN or SCRAM-SHA-512")
        for key in _FILES:
            if (file := self._entries.get(key)) and not _is_readable(str(file.value)):
                raise file.error(f"{key}: cannot read {file.value}")

    def blame(self, complaint: str) -> SettingError:
        """librdkafka's complaint about a property, with the line that has it."""
        if unknown := _UNKNOWN.match(complaint):
            entry = self._entries.get(unknown[1], Entry("", ""))
            nearest = get_close_matches(entry.key, _COMMON.split(), n=1, cutoff=0.7)
            name = "by this name" if entry.may_be_secret else entry.key
            hint = f"; did you mean {nearest[0]}?" if nearest else ""
            return entry.error(f"there is no client property {name}{hint}")
        for word in re.findall(r"[a-z][a-z0-9._]*[a-z0-9]", complaint):
            if word in self._entries:
                return self._entries[word].error(complaint)
        return SettingError(f"the client properties are wrong: {complaint}")


def _is_readable(path: str) -> bool:
    """`probe` is librdkafka's word for the system's authorities."""
    return path == "probe" or os.access(path, os.R_OK)


def _pair_entry(pair: str) -> Entry:
    key, equals, value = pair.partition("=")
    if not equals:
        raise SettingError("-X: expected KEY=VALUE")
    return option_entry(key, value, "-X")


def _tidied(entry: Entry) -> Entry:
    return entry._replace(key=entry.key.strip().lower(), value=str(entry.value).strip())
