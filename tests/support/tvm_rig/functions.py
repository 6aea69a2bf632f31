"""A user's file, with each form that `spec.workload.tvm.function` may name."""

from tvm import te
from tvm.script import ir as I
from tvm.script import tirx as T


def tensors():
    """The output comes first, and two tensors share a name."""
    left, right = te.placeholder((24, 40), name="x"), te.placeholder((40,), name="x")
    k = te.reduce_axis((0, 40))
    dot = te.compute((24,), lambda i: te.sum(left[i, k] * right[k], axis=k), "dot")
    return [te.compute((24,), lambda i: te.max(dot[i], 0.0), "relu"), left, right]


listed = tensors()


def returns_prim_func():
    return te.create_prim_func(tensors())


@T.prim_func(s_tir=True)
def in_place(xs: T.Buffer((96,), "float32"), ys: T.Buffer((96,), "float32")):
    for i in range(96):
        with T.sblock("update"):
            v = T.axis.spatial(96, i)
            ys[v] = ys[v] + T.float32(2.5) * xs[v]


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def reverse(xs: T.Buffer((64,), "int32"), ys: T.Buffer((64,), "int32")):
        for i in range(64):
            with T.sblock("reverse"):
                v = T.axis.spatial(64, i)
                ys[v] = xs[63 - v] * 3


@T.prim_func(s_tir=True)
def half_written(xs: T.Buffer((64,), "float32"), ys: T.Buffer((64,), "float32")):
    for i in range(32):
        with T.sblock("copy"):
            v = T.axis.spatial(32, i)
            ys[v] = xs[v]


def logarithm():
    xs = te.placeholder((64,), name="xs")
    return [xs, te.compute((64,), lambda i: te.log(xs[i]), "ys")]


def masked():
    xs = te.placeholder((32, 32), name="xs")
    return [xs, te.compute(xs.shape, lambda i, j: te.if_then_else(j <= i, xs[i, j], -1e30), "ys")]


def total():
    xs, k = te.placeholder((4096,), name="xs"), te.reduce_axis((0, 4096))
    return [xs, te.compute((), lambda: te.sum(xs[k], axis=k), "total")]


def _product(factors, sums, output):
    a, b = te.placeholder((32, 256), factors, "a"), te.placeholder((256, 32), factors, "b")
    k = te.reduce_axis((0, 256))
    wide = te.compute(
        (32, 32), lambda i, j: te.sum(a[i, k].astype(sums) * b[k, j].astype(sums), axis=k), "sum"
    )
    return [a, b, te.compute((32, 32), lambda i, j: wide[i, j].astype(output), "out")]


def half_product():
    return _product("float16", "float32", "float16")


def byte_product():
    return _product("int8", "int32", "int32")
