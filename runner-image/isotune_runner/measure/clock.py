"""The clock by which a worker times calls.

It is bound before any user's code runs, so replacing `time.perf_counter` does not reach it. Every
process of a machine reads the same clock, so the runner's main process can check a worker's.
"""

import time

now = time.perf_counter
