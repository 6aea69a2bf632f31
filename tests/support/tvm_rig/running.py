"""Runs a program once on a real device, and compares what it wrote with the right answers."""

import numpy as np


def run(device, program, problem):
    """Returns every argument's contents afterwards."""
    sizes = {each.name: each.initial.nbytes for each in problem.arguments} | dict(program.scratch)
    buffers = {name: device.allocate(size) for name, size in sizes.items()}
    for name, size in program.scratch.items():
        buffers[name].write(np.full(size, 0xFF, np.uint8))
    for argument in problem.arguments:
        buffers[argument.name].write(argument.initial)
    executable = device.load(program, buffers)
    executable.run(1)
    arrays = {each.name: np.empty_like(each.initial) for each in problem.arguments}
    for name, array in arrays.items():
        buffers[name].read(array)
    for opened in (executable, *buffers.values()):
        opened.close()
    return arrays


def accepts(argument, values):
    return bool(np.isclose(values, argument.expected, argument.rtol, argument.atol).all())


def assert_solved(problem, arrays):
    assert any(each.expected is not None for each in problem.arguments)
    for argument in problem.arguments:
        found = arrays[argument.name]
        if argument.expected is None:
            np.testing.assert_array_equal(found, argument.initial)
        else:
            errors = abs(found.astype(np.float64) - argument.expected)
            wrong = f"{argument.name}: values are wrong, by up to {errors.max()}"
            assert accepts(argument, found.astype(np.float64)), wrong
