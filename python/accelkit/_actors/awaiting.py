"""Lets an event loop sleep until a call has news."""

import asyncio
import weakref
from collections import Counter

from accelkit._actors import readers
from accelkit._actors.host import TICK
from accelkit._actors.line import Call
from accelkit._native import Client, Ticket, Waker


class _Hub:
    """A loop has one reader for a socket, however many tasks wait on it."""

    def __init__(self) -> None:
        self.waker = Waker()
        self.clients: Counter[Client] = Counter()
        self.waiting: dict[asyncio.Future[None], list[Ticket]] = {}

    def wake(self) -> None:
        for client in self.clients:
            client.collect()
        self.waker.silence()
        for event, tickets in self.waiting.items():
            if any(ticket.is_over() for ticket in tickets):
                _end(event)

    def watch(self, loop: asyncio.AbstractEventLoop, client: Client) -> None:
        if not self.clients:
            readers.add(loop, self.waker, self.wake)
        if client not in self.clients:
            client.listen(self.waker, True)
            readers.add(loop, client, self.wake)
        self.clients[client] += 1

    def unwatch(self, loop: asyncio.AbstractEventLoop, client: Client) -> None:
        self.clients[client] -= 1
        if not self.clients[client]:
            del self.clients[client]
            client.listen(self.waker, False)
            readers.remove(loop, client)
        if not self.clients:
            readers.remove(loop, self.waker)


_hubs: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Hub] = weakref.WeakKeyDictionary()


def _end(event: asyncio.Future[None]) -> None:
    if not event.done():
        event.set_result(None)


async def news_of(calls: list[Call]) -> None:
    """Returns after a tick at the latest, so that the caller can look for deaths and stalls."""
    loop = asyncio.get_running_loop()
    hub = _hubs.get(loop) or _hubs.setdefault(loop, _Hub())
    event = loop.create_future()
    timer = loop.call_later(TICK, _end, event)
    clients = [client for call in calls if (client := call.client)]
    tickets = hub.waiting[event] = [ticket for call in calls if (ticket := call.ticket)]
    for client in clients:
        hub.watch(loop, client)
    try:
        # Another thread may have settled one meanwhile.
        if len(tickets) == len(calls) and not any(ticket.is_over() for ticket in tickets):
            await event
    finally:
        timer.cancel()
        del hub.waiting[event]
        for client in clients:
            hub.unwatch(loop, client)
