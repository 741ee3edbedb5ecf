"""The certificate, key and authorities in use. Changed files take over for new connections."""

import asyncio
import logging
import ssl

from siltmq._clock import Clock
from siltmq._config import Settings
from siltmq._errors import StartupError
from siltmq._tls.contexts import Life, Pems, build, moment, read_pems

log = logging.getLogger(__name__)

# A certificate that lives for a day is not in trouble from its first minute.
_LAST_SHARE_OF_LIFE = 0.1


class Keyring:
    def __init__(self, settings: Settings, clock: Clock, node_host: str | None = None) -> None:
        """In a cluster, `node_host` is where the others reach this node. Raises StartupError."""
        self.allows_plaintext = settings.tls_allow_plaintext
        self.reload_failure: str | None = None
        """Why the files, as they are now, are not in use."""
        self.refused_connections = 0
        self.plaintext_connections = 0
        self._settings = settings
        self._clock = clock
        self._node_host = node_host
        self._in_use = read_pems(settings)
        self._last_seen: Pems | str = self._in_use
        self._contexts = build(self._in_use, settings, node_host, self._now_s())
        self._logged: list[str] = []

    @property
    def lives(self) -> dict[str, Life]:
        return self._contexts.lives

    def server(self) -> ssl.SSLContext:
        return self._contexts.server

    def http2_server(self) -> ssl.SSLContext:
        return self._contexts.http2_server

    def dialler(self) -> ssl.SSLContext:
        assert self._contexts.dialler
        return self._contexts.dialler

    def problems(self) -> list[str]:
        now_s, found = self._now_s(), []
        for key, (begins_s, ends_s) in self.lives.items():
            notice_s = self._settings.tls_expiry_warning_ms / 1000
            if now_s > ends_s - min(notice_s, (ends_s - begins_s) * _LAST_SHARE_OF_LIFE):
                verb = "expired" if now_s > ends_s else "expires"
                found.append(f"the certificate from {key} {verb} on {moment(ends_s)}")
        return found

    async def follow_files(self) -> None:
        """Until it is cancelled."""
        while True:
            for problem in (problems := self.problems()):
                if problem not in self._logged:
                    log.warning("TLS: %s", problem)
            self._logged = problems
            await asyncio.sleep(self._settings.tls_reload_interval_ms / 1000)
            await self.look()

    async def look(self) -> None:
        """A change counts once it is seen twice, since files are not all written at one moment."""
        seen: Pems | str
        try:
            seen = await asyncio.to_thread(read_pems, self._settings)
        except StartupError as error:
            seen = str(error)
        before, self._last_seen = self._last_seen, seen
        if seen == self._in_use:
            self.reload_failure = None
        elif seen == before and isinstance(seen, str):
            self._fail(seen)
        elif seen == before and isinstance(seen, Pems):
            await self._take_over(seen)

    async def _take_over(self, pems: Pems) -> None:
        try:
            self._contexts = await asyncio.to_thread(
                build, pems, self._settings, self._node_host, self._now_s()
            )
        except StartupError as error:
            self._fail(str(error))
            return
        except Exception as error:  # whatever a file holds, the next one must still be seen
            self._fail(f"they could not be parsed ({type(error).__name__})")
            return
        self._in_use, self.reload_failure = pems, None
        ends = moment(self.lives["tls.cert.file"].ends_s)
        log.info("The changed TLS files are in use. The certificate ends on %s", ends)

    def _fail(self, why: str) -> None:
        if why != self.reload_failure:
            log.error("The TLS files have changed, and the old ones stay in use: %s", why)
        self.reload_failure = why

    def _now_s(self) -> float:
        return self._clock() / 1000
