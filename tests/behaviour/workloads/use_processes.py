"""Pools need semaphores in /dev/shm, and managers need Unix sockets in the temp folder."""

import multiprocessing

if __name__ == "__main__":
    for context in (
        multiprocessing.get_context("fork"),
        multiprocessing.get_context("spawn"),
        multiprocessing.get_context("forkserver"),
    ):
        with context.Pool(2) as pool, context.Manager() as manager:
            shared = manager.list(pool.map(abs, [-1, -2]))
            print(list(shared), context.Value("i", 3).value)
