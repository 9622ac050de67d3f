"""Threads that wait in different ways, so that their stacks stand still."""

import ctypes
import queue
import select
import sys
import threading
import time

arrived = threading.Semaphore(0)


def consume():
    arrived.release()
    queue.Queue().get()


def rows():
    arrived.release()
    yield time.sleep(1000)


def größe_行():
    total = sum(
        1
        for _ in rows()
    )
    return total


def sort_by(depth):
    if depth == 0:
        arrived.release()
        select.epoll().poll()
    sorted([depth], key=lambda n: sort_by(n - 1))


class Loader:
    def __getitem__(self, index):
        arrived.release()
        threading.Event().wait()


def main():
    targets = [consume, größe_行, lambda: sort_by(3), lambda: Loader()[0]] + [consume] * int(sys.argv[1])
    for target in targets:
        threading.Thread(target=target, daemon=True).start()
        arrived.acquire()
    time.sleep(0.2)
    print("ready", flush=True)
    if sys.argv[2] == "busy":
        while True:
            pass
    ctypes.PyDLL(None).sleep(1000)  # holds the GIL


main()
