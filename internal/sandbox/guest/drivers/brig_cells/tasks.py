"""The event loop that lasts, so that tasks, servers and connections carry over from cell to cell."""

from __future__ import annotations

import asyncio
import inspect
from types import CodeType

from . import channel, main

loop = asyncio.new_event_loop()


def adopt() -> None:
    """Makes it the current loop again, which after asyncio.run() it is not."""
    global loop
    if loop.is_closed():
        loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)


async def statements(parts: list[CodeType]) -> object:
    value = None
    for code in parts:
        value = eval(code, vars(main))
        if code.co_flags & inspect.CO_COROUTINE:
            value = await value
    return value


def evaluate(parts: list[CodeType]) -> object:
    adopt()
    task = loop.create_task(statements(parts))
    try:
        return loop.run_until_complete(task)
    finally:
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task]))
        elif not task.cancelled():
            task.exception()  # or the loop would report it a second time


def idle() -> None:
    """Lets tasks go on until the next request comes."""
    if loop.is_closed() or loop.is_running():  # a cell has closed it, or given it to a thread
        return
    loop.add_reader(channel.fd, loop.stop)
    try:
        loop.run_forever()
    except BaseException:  # a task's SystemExit is not the interpreter's
        return
    finally:
        loop.remove_reader(channel.fd)
