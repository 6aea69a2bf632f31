"""Child processes that start in milliseconds, answer calls, and leave nothing behind.

A fork server imports what its children need once, then forks each from itself. multiprocessing's
fork server does the same, but there is only one to a process, and a runner needs two: builders
have the compiler loaded, and workers must not.
"""
