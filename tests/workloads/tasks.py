"""asyncio tasks whose await chains are known. It creates `ready` once they have started.

usage: tasks.py [COUNT]

With a count, there are that many, all alike.
"""

import asyncio
import contextlib
import sys
import types


async def forever():
    await asyncio.Future()


async def plain():
    await forever()


async def rows():
    await forever()
    yield


async def iterates():
    async for _ in rows():
        pass


@contextlib.asynccontextmanager
async def connection():
    await forever()
    yield


async def enters():
    async with connection():
        pass


class Request:
    def __await__(self):
        return forever().__await__()


async def wraps():
    await Request()


@types.coroutine
def legacy():
    yield from forever()


async def delegates():
    await legacy()


class Traced:
    """Drives a coroutine by hand, as tracing libraries do."""

    def __init__(self, coroutine, bystander=None):
        self.bystander = bystander
        self.coroutine = coroutine

    def __await__(self):
        return self

    def __next__(self):
        return self.send(None)

    def send(self, value):
        return self.coroutine.send(value)


class Slotted:
    __slots__ = ["coroutine"]
    __await__, __next__, send = Traced.__await__, Traced.__next__, Traced.send


class Stepped(Traced):
    def __await__(self):
        while True:
            yield self.coroutine.send(None)


async def traced():
    # This one is suspended too, but the task does not wait for it.
    bystander = plain()
    bystander.send(None)
    await Traced(Traced(forever()), bystander)


async def slotted():
    wrapper = Slotted()
    wrapper.coroutine = forever()
    await wrapper


async def stepped():
    wrapper = Stepped(forever())
    # Its attributes now live in a dictionary.
    wrapper.__dict__ = dict(vars(wrapper))
    await wrapper


async def concealed():
    coroutine = forever()
    await Traced(types.SimpleNamespace(send=lambda value: coroutine.send(value)))


async def in_python_task():
    await asyncio.futures._PyFuture()


async def finishes():
    pass


async def left_inner():
    await asyncio.sleep(0)


async def left():
    await left_inner()


async def right_inner():
    await asyncio.sleep(0)


async def right():
    await right_inner()


async def changes():
    """Its coroutines take each other's memory, so a torn reading would mix left and right."""
    while True:
        await left()
        await right()


class Subclass(asyncio.Task):
    pass


async def main():
    kinds = [plain, plain, plain, iterates, enters, wraps, delegates, changes, changes]
    kinds += [traced, slotted, stepped, concealed]
    python_kinds = [in_python_task, in_python_task, traced, finishes]
    if len(sys.argv) > 1:
        kinds, python_kinds = [plain] * (int(sys.argv[1]) - 1), []
    tasks = [asyncio.create_task(kind()) for kind in kinds] + [Subclass(plain())]
    tasks += [asyncio.tasks._PyTask(kind()) for kind in python_kinds]
    await asyncio.sleep(0)
    open("ready", "w").close()
    await asyncio.gather(*tasks)


asyncio.run(main())
