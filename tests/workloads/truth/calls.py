"""A program whose legal calls are all in python.toml.

usage: calls.py CASE SECONDS

Each function is tiny, so that many samples fall where a frame is being pushed or popped.
"""

import functools
import gc
import itertools
import sys
import threading
import time

ROUNDS = range(200)


def left_leaf(n):
    return n + 1


def right_leaf(n):
    return n - 1


def left(n):
    return left_leaf(n) + left_leaf(n)


def right(n):
    return right_leaf(n) + right_leaf(n)


def descend(depth):
    return descend(depth - 1) if depth else left(depth)


def steady():
    for n in ROUNDS:
        left(n)
        right(n)
        descend(n % 8)


def reduced(total, n):
    return left(n)


def accumulated(total, n):
    return right(n)


def by_reduce():
    return functools.reduce(reduced, range(4))


def by_accumulate():
    return list(itertools.accumulate(range(4), accumulated))


class Box:
    def __init__(self, n):
        self.n = left_leaf(n)

    def __add__(self, other):
        return by_reduce()

    def __getitem__(self, n):
        return right(n)

    @property
    def content(self):
        return by_accumulate()


def callbacks():
    for n in ROUNDS:
        box = Box(n)
        _ = box + box, box[n], box.content


def left_source():
    for n in range(3):
        yield left_leaf(n)


def right_source():
    for n in range(3):
        yield right_leaf(n)


def delegating():
    yield from left_source()


def looping():
    for n in right_source():
        yield n + 1


def first_consumer():
    return sum(delegating()) + sum(looping())


def second_consumer(shared):
    for _ in delegating():
        next(shared)


def endless():
    while True:
        yield left_leaf(0)


def generators():
    shared = endless()
    for _ in ROUNDS:
        first_consumer()
        second_consumer(shared)
        next(shared)
    # Left to itself, it would be finalized once this frame has gone.
    shared.close()


def raising(n):
    raise ValueError(left_leaf(n))


def passing(n):
    try:
        raising(n)
    finally:
        right_leaf(n)


def raising_in_callback(total, n):
    passing(n)


def exceptions():
    for n in ROUNDS:
        try:
            passing(n) if n % 2 else functools.reduce(raising_in_callback, range(2))
        except ValueError:
            left(n)


def catching():
    while True:
        try:
            yield
        except ValueError:
            left(0)
        except GeneratorExit:
            right(0)
            raise


def inner_relay():
    yield from catching()


def outer_relay():
    yield from inner_relay()


def throwing():
    for _ in ROUNDS:
        relay = outer_relay()
        next(relay)
        relay.throw(ValueError)
        # `reduce` calls `throw` itself, so C code stands between this frame and the generators.
        functools.reduce(type(relay).throw, [ValueError], relay)
        close_relay(relay)


def close_relay(relay):
    relay.close()


def load_asyncio():
    import asyncio

    return asyncio


async def innermost(asyncio, delay):
    try:
        await asyncio.sleep(delay)
    finally:
        for n in range(20):
            left(n)


async def middle(asyncio, delay):
    await innermost(asyncio, delay)


async def outermost(asyncio, delay):
    await middle(asyncio, delay)


async def supervise(asyncio, delay):
    tasks = [asyncio.create_task(outermost(asyncio, delay)) for _ in ROUNDS]
    await asyncio.sleep(0)
    for task in tasks if delay else []:
        task.cancel()
    await asyncio.wait(tasks)


def coroutines(delay=0):
    asyncio = load_asyncio()
    asyncio.run(supervise(asyncio, delay))


def cancellation():
    coroutines(delay=60)


GENERATIONS = itertools.count(1)
SOURCE = """
def made_inner_{0}(n):
    return left_leaf(n)

def made_outer_{0}():
    for n in range(300):
        made_inner_{0}(n)
"""


def define():
    """Returns the names of a new generation, whose code takes the memory of an earlier one."""
    generation, names = next(GENERATIONS), {"left_leaf": left_leaf}
    exec(SOURCE.format(generation), names)
    names["outer"], names["inner"] = (names[f"made_{it}_{generation}"] for it in ["outer", "inner"])
    return names


def evaluating():
    names = define()
    eval("outer()", names)
    names.clear()


def redefined():
    pass


def redefinition():
    names = define()
    globals()[names["inner"].__name__] = names["inner"]
    redefined.__code__ = names["outer"].__code__
    redefined()
    del globals()[names["inner"].__name__]
    names.clear()


class Cycle:
    def __init__(self, n):
        self.n = left_leaf(n)
        self.itself = self

    def __del__(self):
        right(self.n)


def collect():
    gc.collect(0)


def collection():
    # A collection that began by itself could run a finalizer under any function.
    gc.disable()
    for n in ROUNDS:
        Cycle(n)
    collect()


def left_job():
    for n in range(2000):
        left(n)


def right_job():
    for n in range(2000):
        right(n)


def threads():
    jobs = [threading.Thread(target=job) for job in [left_job, right_job] * 2]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()


def main(case, seconds):
    run = globals()[case.split("-")[0]]
    sys.setswitchinterval(0.0005)
    end = time.process_time() + float(seconds)
    while time.process_time() < end:
        run()


main(*sys.argv[1:])
