import asyncio

from jsvd.daemon.reader import run_reader
from jsvd.process.child import Child


async def test_a_child_that_cannot_be_reaped_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(Child, "reaped", lambda child, reap=Child.reaped: reap(child) and False)
    async with asyncio.timeout(60):
        assert await run_reader("json.tool", seconds=60, given=b"1") == b"1\n"
