"""Several processes on one loop with virtual time. Each can be paused, or stopped for good."""

import asyncio
import contextlib
import contextvars
import functools
import warnings
from collections import deque
from types import SimpleNamespace

from tests.support.simulation import VirtualLoop

CURRENT = contextvars.ContextVar("process", default=None)
_SKIPPED = SimpleNamespace(_cancelled=True)


class Process:
    """Every callback that its code schedules belongs to it, by its context."""

    def __init__(self, name):
        self.name = name
        self.is_alive = True
        self.context = contextvars.Context()
        self.context.run(CURRENT.set, self)
        self.is_paused = False
        self.backlog = []

    def spawn(self, work):
        return asyncio.get_running_loop().create_task(work, context=self.context.copy())

    def pause(self):
        self.is_paused = True

    def resume(self):
        backlog, self.backlog, self.is_paused = self.backlog, [], False
        asyncio.get_running_loop()._ready.extend(backlog)

    def kill(self):
        self.is_alive = False


class _ReadyCallbacks(deque):
    """The loop's queue, which yields only those of running processes."""

    def popleft(self):
        handle = super().popleft()
        process = handle._context.get(CURRENT)
        if process is None or (process.is_alive and not process.is_paused):
            return handle
        if process.is_alive:
            process.backlog.append(handle)
        return _SKIPPED


def simulate(story):
    """Run a coroutine. All that it leaves running dies with it."""
    loop, errors = VirtualLoop(0.0), []
    loop._ready = _ReadyCallbacks()
    loop.set_exception_handler(lambda _, context: errors.append(context))
    tasks = []

    def remember(loop, work, **options):
        """Or a dead process's tasks would be collected, and run their last lines in our time."""
        tasks.append(task := asyncio.Task(work, loop=loop, **options))
        if len(tasks) % 4096 == 0:
            tasks[:] = [each for each in tasks if not each.done()]
        return task

    loop.set_task_factory(remember)
    try:
        result = loop.run_until_complete(story)
        assert not errors, errors
        return result
    finally:
        loop.set_exception_handler(lambda _, context: None)
        _abandon(loop, tasks)
        loop.close()


def _abandon(loop, tasks):
    asyncio._set_running_loop(loop)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        while tasks:
            work = tasks.pop().get_coro()
            while getattr(work, "cr_frame", None):
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    work.close()
    asyncio._set_running_loop(None)


def simulated(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        simulate(test(*arguments, **keywords))

    return run
