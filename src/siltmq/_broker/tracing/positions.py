"""Notes a group's commits: one past a message acknowledges it, and one before it undoes that."""

from siltmq._broker.groups.store import GroupStore, RecordKind, Written
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing.events import MAX_TEXT_CHARACTERS, Detail, Step
from siltmq._broker.tracing.tracer import Tracer
from siltmq._kernels.commits import Commits
from siltmq._kernels.traced import committed_offsets


class Positions:
    def __init__(self, tracer: Tracer, topics: Topics, store: GroupStore) -> None:
        self._topics = topics
        self._tracer = tracer
        self._store = store
        # What the store will have once the commits in flight have landed.
        self._coming: dict[tuple[str, int], tuple[int, Written]] = {}
        store.traced_topics, store.trace_commit = tracer.topics, self._note_commit

    def __contains__(self, name: object) -> bool:
        """Whether it is a traced topic, or a view of one."""
        topic = self._topics.get(str(name))
        return topic is not None and topic.source.name in self._tracer.topics

    def _note_commit(self, group_id: str, commits: Commits, written: Written) -> None:
        if group_id in self._store.stored(RecordKind.SHARE_GROUP):
            return  # its messages are acknowledged one by one
        moves = []
        for queue, offset in committed_offsets(commits, self).items():
            before = self._coming.get((group_id, queue)) or self._store.offsets.get(group_id, queue)
            old = before[0] if before else -1
            if offset >= 0 and offset != old:
                moves.append((queue, old, offset))
                self._coming[group_id, queue] = offset, written

        def land(_: object) -> None:
            for queue, old, new in moves:
                if self._coming.get((group_id, queue)) == (new, written):
                    del self._coming[group_id, queue]
                if not written.result():
                    self._note_move(group_id, queue, old, new)

        if moves:
            written.add_done_callback(land)

    def _note_move(self, group_id: str, queue: int, old: int, new: int) -> None:
        step = Step.ACKNOWLEDGED if new > old else Step.REWOUND
        why = f"{'its first commit' if old < 0 else 'a commit'}, of offset {new}"
        first, end = max(0, min(old, new)), max(old, new)
        if first < end and (found := self._topics.locate(queue)):
            topic, partition = found
            detail = Detail(step, group_id[:MAX_TEXT_CHARACTERS], reason=why).through(topic)
            self._tracer.note(
                (topic.source_place(partition)[1], first, end, self._tracer.clock(), detail)
            )
