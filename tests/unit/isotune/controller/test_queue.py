import asyncio

from isotune.controller.queue import Queue


async def test_a_key_has_one_worker_and_comes_back_after_a_change_or_an_error():
    queue, steps, done = Queue(), [], asyncio.Event()

    async def handle(key):
        steps.append("start")
        if len(steps) == 1:
            queue.add(key)
            queue.add(key)
        await asyncio.sleep(0)
        steps.append("end")
        if len(steps) == 4:
            raise RuntimeError
        if len(steps) == 6:
            done.set()

    workers = [asyncio.create_task(queue.work(handle)) for _ in range(3)]
    queue.add("run")
    queue.add("run")
    await done.wait()
    assert (steps, len(queue)) == (["start", "end"] * 3, 0)
    for worker in workers:
        worker.cancel()
