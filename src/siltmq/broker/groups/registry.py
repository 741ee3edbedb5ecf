"""The table of groups. One without members rests as its last generation, which is far smaller."""

from siltmq.broker.groups.classic import ClassicGroup, Surroundings
from siltmq.broker.groups.generation import Generation
from siltmq.broker.groups.ledger import Ledger, Written
from siltmq.broker.groups.limits import check_group_id
from siltmq.errors import ErrorCode, RefusedError
from siltmq.turns import Turns

_BLANK = Generation()
_GROUPS_PER_TURN = 64


class Registry:
    def __init__(self, ledger: Ledger, surroundings: Surroundings) -> None:
        self.is_open = False
        self._ledger = ledger
        self._surroundings = surroundings
        self._active: dict[str, ClassicGroup] = {}
        self._resting: dict[str, Generation] = {}

    async def load(self) -> None:
        """Before it is opened."""
        turns = Turns(_GROUPS_PER_TURN)
        for group_id, saved in self._ledger.groups():
            self._resting[group_id] = saved
            if saved.members:
                self.activate(group_id)
            await turns.step()

    def close(self) -> None:
        self.is_open = False
        self._resting.clear()
        while self._active:
            self._active.popitem()[1].close()

    def __len__(self) -> int:
        return len(self._active) + len(self._resting)

    def __contains__(self, group_id: str) -> bool:
        return group_id in self._active or group_id in self._resting

    def ids(self) -> list[str]:
        return [*self._active, *self._resting]

    def active(self) -> list[ClassicGroup]:
        """They include every group that has a member."""
        return list(self._active.values())

    def peek(self, group_id: str) -> ClassicGroup | Generation | None:
        return self._active.get(group_id) or self._resting.get(group_id)

    def find(self, group_id: str) -> ClassicGroup | None:
        """For anything but a join, which is all that can change a resting group."""
        found = self.peek(group_id)
        if isinstance(found, Generation):
            return ClassicGroup(group_id, self._surroundings, found)
        return found

    def create(self, group_id: str) -> None:
        check_group_id(group_id)
        if len(self) >= self._surroundings.settings.max_groups:
            raise RefusedError(ErrorCode.POLICY_VIOLATION)
        self._resting[group_id] = _BLANK

    def ensure(self, group_id: str) -> None:
        """For a group that was admitted once, and may have been deleted since."""
        if group_id not in self:
            self._resting[group_id] = _BLANK

    def activate(self, group_id: str) -> ClassicGroup:
        if saved := self._resting.pop(group_id, None):
            self._active[group_id] = ClassicGroup(group_id, self._surroundings, saved)
        return self._active[group_id]

    def rest_if_vacant(self, group_id: str) -> None:
        if (group := self._active.get(group_id)) and group.is_vacant:
            self._rest(group)

    def remove(self, group_id: str) -> Written:
        """Free the id at once: whoever uses it next writes after the deletion, and starts anew."""
        if group := self._active.get(group_id):
            self._rest(group)
        saved = self._resting.pop(group_id)

        def restore_on_failure(written: Written) -> None:
            if written.result() and self.is_open and group_id not in self:
                self._resting[group_id] = saved

        written = self._ledger.remove_group(group_id)
        written.add_done_callback(restore_on_failure)
        return written

    def _rest(self, group: ClassicGroup) -> None:
        self._active.pop(group.id).close()
        self._resting[group.id] = group.to_generation()
