"""Several processes on one loop with virtual time. Each can be paused, or stopped for good."""

import asyncio
import contextlib
import contextvars
import functools
import warnings

from tests.support.simulation import VirtualLoop

CURRENT = contextvars.ContextVar("process", default=None)


class Process:
    """Every callback that its code schedules belongs to it, by its context."""

    def __init__(self, name):
        self.name = name
        self.is_alive = True
        self.context = contextvars.Context()
        self.context.run(CURRENT.set, self)
        self._backlog = None

    @property
    def is_paused(self):
        return self._backlog is not None

    def spawn(self, work):
        return asyncio.get_running_loop().create_task(work, context=self.context.copy())

    def pause(self):
        self._backlog = self._backlog or []

    def resume(self):
        backlog, self._backlog = self._backlog or [], None
        for scheduled, context in backlog:
            asyncio.get_running_loop().call_soon(scheduled, context=context)

    def kill(self):
        self.is_alive = False

    def guard(self, callback, arguments, schedule):
        def run():
            if self._backlog is not None:
                self._backlog.append((run, handle.get_context()))
            elif self.is_alive and not handle.cancelled():
                callback(*arguments)

        handle = _Handle(schedule(run))
        return handle.real


class _Handle:
    def __init__(self, real):
        self.real = real
        self.cancelled = real.cancelled
        context = real._context
        self.get_context = lambda: context


class _SharedLoop(VirtualLoop):
    def call_soon(self, callback, *arguments, context=None):
        schedule = functools.partial(super().call_soon, context=context)
        return _guarded(schedule, callback, arguments, context)

    def call_at(self, when, callback, *arguments, context=None):
        schedule = functools.partial(super().call_at, when, context=context)
        return _guarded(schedule, callback, arguments, context)


def _guarded(schedule, callback, arguments, context):
    process = CURRENT.get() if context is None else context.get(CURRENT)
    return (
        process.guard(callback, arguments, schedule) if process else schedule(callback, *arguments)
    )


def simulate(story):
    """Run a coroutine. All that it leaves running dies with it."""
    loop, errors = _SharedLoop(0.0), []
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
