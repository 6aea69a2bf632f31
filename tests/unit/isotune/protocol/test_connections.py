import asyncio
import contextlib

import pytest

from isotune.protocol import connections
from isotune.protocol.connections import ConnectionPool

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
SILENCE = b""


@contextlib.asynccontextmanager
async def scripted(*scripts):
    """Each connection answers its requests from the next script, and then closes."""
    waiting = list(scripts)

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            for reply in waiting.pop(0):
                await reader.readuntil(b"\r\n\r\n{}")
                writer.write(reply)
                if reply == SILENCE:
                    await reader.read()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with contextlib.closing(ConnectionPool(address)) as pool:
            yield lambda **headers: pool.post("/", headers, b"{}")


def ok(body):
    return OK.removesuffix(b"ok") + body


async def test_a_connection_is_used_again():
    async with scripted([ok(b"a1"), ok(b"a2")], [ok(b"b1")]) as post:
        await post()
        assert await post() == (200, b"a2")


async def test_a_connection_that_was_idle_too_long_is_replaced(monkeypatch):
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0)
    async with scripted([ok(b"a1"), ok(b"a2")], [ok(b"b1")]) as post:
        await post()
        assert await post() == (200, b"b1")


async def test_a_connection_that_the_server_ends_is_replaced():
    last = OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n")
    async with scripted([last], [ok(b"b1")]) as post:
        await post()
        assert await post() == (200, b"b1")


async def test_a_slow_reply_holds_up_no_other_request():
    async with scripted([SILENCE], [OK]) as post:
        posts = [asyncio.create_task(post()) for _ in range(2)]
        [done], [slow] = await asyncio.wait(posts, return_when=asyncio.FIRST_COMPLETED)
        slow.cancel()
        assert done.result() == (200, b"ok")


async def test_a_reply_in_chunks_is_joined():
    reply = b"HTTP/1.1 503 No\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
    async with scripted([reply]) as post:
        assert await post() == (503, b"ab")


async def test_an_empty_token_is_left_for_the_server_to_refuse():
    async with scripted([OK.replace(b"200 OK", b"401 No")]) as post:
        status, _ = await post(Authorization="Bearer ")
        assert status == 401


@pytest.mark.parametrize("script", [[], [OK[:10]], [OK[:-1]], [b"SSH-2.0\r\n\r\n"], [SILENCE]])
async def test_the_request_after_a_broken_reply_gets_a_new_connection(monkeypatch, script):
    async with scripted(script, [OK]) as post:
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr(connections, "_REPLY_SECONDS", 0.2)
            await post()
        assert await post() == (200, b"ok")
