"""Serves an object that has async methods from an event loop, where its own tasks also run."""

import asyncio
import inspect
from collections.abc import Awaitable

from accelkit._actors import place, readers, service
from accelkit._native import Request, Server

run = asyncio.run


async def next_request(server: Server) -> Request | None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    # A full queue must not keep other tasks from their turn.
    await asyncio.sleep(0)
    while True:
        try:
            return server.next(False)
        except BlockingIOError:
            ready.clear()
        readers.add(loop, server, ready.set)
        try:
            await ready.wait()
        finally:
            readers.remove(loop, server)


def _answer(served: service.Served, request: Request, value: object, is_concurrent: bool) -> None:
    if type(value) in service.GENERATORS:
        served.answer_with_generator(request, value, is_concurrent)
    else:
        service.answer(request, value)


async def _finish(
    served: service.Served, request: Request, work: Awaitable[object], is_worker: bool
) -> None:
    try:
        value = await work
    except BaseException as error:
        service.fail(request, error, is_worker)
    else:
        _answer(served, request, value, is_concurrent=False)


def _begin(
    served: service.Served, request: Request, is_worker: bool
) -> tuple[asyncio.Task[None], bool] | None:
    """Answers at once, or returns the call's task and whether later calls may begin beside it."""
    try:
        method, args, kwargs = served.read(request)
        value = method(*args, **kwargs)
    except BaseException as error:
        service.fail(request, error, is_worker)
        return None
    is_concurrent = getattr(method, "_accelkit_concurrent", False) is True
    if inspect.iscoroutine(value):
        if method == served.generators.next:
            is_concurrent = served.generators.is_concurrent(args[0])
        return asyncio.create_task(_finish(served, request, value, is_worker)), is_concurrent
    del args, kwargs
    _answer(served, request, value, is_concurrent)
    return None


async def serve(target: object, server: Server, key: bytes, is_worker: bool) -> None:
    running: set[asyncio.Task[None]] = set()
    served = service.Served(target, key, has_loop=True)
    while request := await next_request(server):
        place.busy[key] = asyncio.current_task()
        try:
            if begun := _begin(served, request, is_worker):
                task, is_concurrent = begun
                running.add(task)
                task.add_done_callback(running.discard)
                if not is_concurrent:
                    place.busy[key] = task
                    await task
        finally:
            del place.busy[key]
    if running:
        await asyncio.wait(running)
    served.generators.end()
