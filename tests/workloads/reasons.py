"""Threads that block for good, each in a function whose name starts with its reason."""

import concurrent.futures
import queue
import threading
import time

held, reentrant = threading.Lock(), threading.RLock()


def lock_plain():
    held.acquire()


def lock_timed():
    held.acquire(timeout=86400)


def lock_reentrant():
    with reentrant:
        pass


def condition_event():
    threading.Event().wait()


def condition_queue():
    queue.Queue().get(timeout=86400)


def condition_semaphore():
    threading.Semaphore(0).acquire()


def condition_future():
    concurrent.futures.Future().result()


def condition_join():
    threading.main_thread().join()


def sleep_long():
    time.sleep(86400)


held.acquire()
reentrant.acquire()
pool = concurrent.futures.ThreadPoolExecutor()
pool.submit(int).result()
for name, function in list(globals().items()):
    if name.startswith(("lock_", "condition_", "sleep_")):
        threading.Thread(target=function).start()
open("ready", "w").close()
time.sleep(86400)
