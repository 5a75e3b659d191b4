"""One thread holds a mutex and wants the GIL, and another holds the GIL and wants the mutex."""

import asyncio
import ctypes
import threading

releasing, keeping = ctypes.CDLL(None), ctypes.PyDLL(None)
mutex = ctypes.create_string_buffer(64)


def want_gil(has_mutex):
    releasing.pthread_mutex_lock(mutex)
    has_mutex.set()
    while True:
        pass


def keep_gil():
    keeping.pthread_mutex_lock(mutex)


async def await_reply():
    await asyncio.Event().wait()


async def main():
    tasks = [asyncio.create_task(await_reply()) for _ in range(3)]
    await asyncio.sleep(0)
    has_mutex = threading.Event()
    threading.Thread(target=want_gil, args=[has_mutex]).start()
    has_mutex.wait()
    keep_gil()
    return tasks


asyncio.run(main())
