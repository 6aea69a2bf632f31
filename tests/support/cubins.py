"""Reads a cubin, which is a 64-bit ELF file."""

import struct


def machine_code(cubin):
    """Each function's SASS, by the name of its section."""
    (start,) = struct.unpack_from("<Q", cubin, 40)
    stride, count, of_names = struct.unpack_from("<3H", cubin, 58)
    sections = [struct.unpack_from("<I20xQQ", cubin, start + i * stride) for i in range(count)]
    names = cubin[sections[of_names][1] :]
    contents = {
        names[name : names.index(0, name)].decode(): cubin[offset : offset + size]
        for name, offset, size in sections
    }
    code = {name: content for name, content in contents.items() if name.startswith(".text.")}
    assert code and all(code.values())
    return code
