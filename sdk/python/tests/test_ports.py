import asyncio
import socket

import brig
import pytest

SHOUTING = """
import socket, threading
def serve(listener):
    while True:
        with listener.accept()[0] as c: c.sendall(c.makefile("rb").read().upper())
threading.Thread(target=serve, args=[socket.create_server(("127.0.0.1", 8000))], daemon=True).start()
"""
QUESTION = b"more than a frame. " * 30_000


def ask(forwarder: brig.Forwarder) -> bytes:
    with forwarder, socket.create_connection((forwarder.host, forwarder.port), timeout=60) as near:
        near.sendall(QUESTION)
        near.shutdown(socket.SHUT_WR)
        with near.makefile("rb") as answer:
            return answer.read()


def test_ports_links_and_watches() -> None:
    with brig.Client(provider="native") as client, client.open_session() as session:
        with pytest.raises(brig.PortClosedError):
            session.dial(8000)
        with pytest.raises(brig.UnsupportedError, match="links"):
            session.link(8000, 60_000)
        session.run("python", SHOUTING)
        assert ask(session.forward(8000)) == QUESTION.upper()
        session.make_dir("d/e")
        with session.watch("d", recursive=True) as events:
            session.run("bash", "mkdir d/e/f; rm -r d")
            assert next(events) == brig.FileEvent("create", "e/f", directory=True)
            with pytest.raises(brig.NotFoundError):
                list(events)
        with session.dial(8000) as cut:
            session.close()
            with pytest.raises(brig.ConnectionLostError):
                cut.receive()


def test_the_same_with_asyncio() -> None:
    async def main() -> None:
        async with brig.AsyncClient() as client, await client.open_session() as session:
            await session.run("python", SHOUTING)
            async with await session.dial(8000) as far:
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(far.receive(), 0.01)
                await far.send(b"hi")
                await far.close_write()
                assert [await far.receive(), await far.receive()] == [b"HI", b""]
            assert ask(session.forward(8000)) == QUESTION.upper()
            async with await session.watch() as events:
                await session.make_dir("d")
                assert await anext(events) == brig.FileEvent("create", "d", directory=True)

    asyncio.run(main())
