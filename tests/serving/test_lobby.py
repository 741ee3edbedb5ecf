import asyncio

from siltmq._config import Settings
from siltmq._serving.lobby import Lobby


class Stranger:
    is_closed = False

    def close(self, reason=None):
        self.is_closed = True


def closed_after(hosts, leaving=()):
    """Which of the connections that come from `hosts`, in that order, are displaced."""

    async def arrive():
        lobby = Lobby(Settings(auth_max_pending_logins=5, auth_max_pending_logins_per_ip=3))
        strangers = [Stranger() for _ in hosts]
        for index, (stranger, host) in enumerate(zip(strangers, hosts, strict=True)):
            lobby.enter(stranger, host)
            if index in leaving:
                lobby.leave(stranger)
        assert len(lobby) <= 5
        return [index for index, stranger in enumerate(strangers) if stranger.is_closed]

    return asyncio.run(arrive())


def test_an_address_with_too_many_displaces_only_its_own_oldest():
    assert closed_after("abbbbb") == [1, 2]


def test_a_full_lobby_makes_room_at_the_cost_of_the_address_that_has_the_most():
    assert closed_after("abbbcde") == [1, 2]
    assert closed_after("abcdefg") == [0, 1]


def test_those_that_have_logged_in_take_no_room():
    assert closed_after("aaaaaa", leaving={0, 1, 2}) == []
