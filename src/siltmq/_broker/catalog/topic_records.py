"""Topics as the catalog stores them: JSON in its log, and many to a block in its snapshot.

What topics have in common is a template: a route without a name, whose queues start at 0.
A block is a line of templates, a line of names, and a row for each name.
"""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from siltmq._broker.record_format import require_known, to_json
from siltmq._broker.topics.topic import VIEW_FILTER, VIEW_SOURCE, Extent, TopicProfile, new_route
from siltmq._config import Settings, TopicSettings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.route import Route
from siltmq._records.filters import Filter, FilterError, parse_filter
from siltmq._storage.policy import Policy

FLUSH_MODE = "flush.mode"
_ROW = struct.Struct("<16sIH")  # id, first queue, template
_KEPT_TEMPLATES = 1024


def _filter_of(settings: TopicSettings) -> Filter | None:
    try:
        wanted = parse_filter(settings.view_filter or "*")
    except FilterError as error:
        raise RefusedError(ErrorCode.INVALID_CONFIG, f"{VIEW_FILTER}: {error}") from None
    return None if wanted.matches_all else wanted


class TopicCodec:
    """Topics that differ only in name, id and first queue are parsed once and share the rest."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._profiles: WeakValueDictionary[frozenset[tuple[str, str]], TopicProfile]
        self._profiles = WeakValueDictionary()
        self._template = lru_cache(_KEPT_TEMPLATES)(self._parse_template)
        self._texts: dict[tuple[bytes, TopicProfile], bytes] = {}

    def profile(self, overrides: Mapping[str, str]) -> TopicProfile:
        key = frozenset(overrides.items())
        profile = self._profiles.get(key)
        if profile is None:
            settings = TopicSettings.resolve(self._settings, overrides)
            dedicated = settings.storage_layout == "dedicated"
            wanted = _filter_of(settings)
            profile = TopicProfile(
                dict(overrides), settings, Policy.of(settings), dedicated, wanted
            )
            self._profiles[key] = profile
        return profile

    def encode(self, route: Route) -> bytes:
        return b'["%b",%d,%b]' % (route.id.hex().encode(), route.first_queue, self._text(route))

    def decode(self, name: str, value: bytes) -> Route:
        topic_id, first_queue, text = value[1:-1].split(b",", 2)
        template = self._template(text)
        return template.copy_as(name, bytes.fromhex(topic_id[1:-1].decode()), int(first_queue))

    def pack(self, routes: Sequence[Route]) -> bytes:
        numbers: dict[tuple[bytes, TopicProfile], int] = {}
        texts: list[bytes] = []
        rows = []
        for route in routes:
            number = numbers.setdefault((route.shape, route.profile), len(texts))
            if number == len(texts):
                texts.append(self._text(route))
            rows.append(_ROW.pack(route.id, route.first_queue, number))
        names = " ".join([route.name for route in routes]).encode()
        return b"\n".join((b"\t".join(texts), names, b"".join(rows)))

    def unpack(self, block: bytes) -> Iterator[Route]:
        texts, names, rows = block.split(b"\n", 2)
        templates = [self._template(text) for text in texts.split(b"\t")]
        for name, row in zip(names.decode().split(), _ROW.iter_unpack(rows), strict=True):
            topic_id, first_queue, number = row
            yield templates[number].copy_as(name, topic_id, first_queue)

    def _text(self, route: Route) -> bytes:
        key = route.shape, route.profile
        if key not in self._texts:
            if len(self._texts) == _KEPT_TEMPLATES:
                self._texts.clear()
            self._texts[key] = to_json(
                {
                    "extents": route.copy_as("", route.id, 0).extents(),
                    "flush_mode": route.profile.settings.flush_mode,
                    "overrides": route.profile.overrides,
                }
            )
        return self._texts[key]

    def _parse_template(self, text: bytes) -> Route:
        fields: dict[str, Any] = json.loads(text)
        require_known(fields, ("extents", "flush_mode", "overrides"))
        overrides = fields["overrides"]
        # A topic keeps the flush mode that it was made with, if the broker's default changes.
        if fields["flush_mode"] != self._settings.flush_mode and not overrides.get(VIEW_SOURCE):
            overrides[FLUSH_MODE] = fields["flush_mode"]
        return new_route(self.profile(overrides), map(Extent._make, fields["extents"]))
