import asyncio
import os

from jsvd.workers.stderr_log import StderrLog
from tests.rig.policy import draft_of, policy_of


async def test_a_line_whose_start_went_with_a_flood_goes_too(caplog):
    ours, theirs = os.pipe()
    stderr_log = StderrLog(ours, "rule", policy_of("[[rule]]\nreject = '{env.TOKEN}'"))
    stderr_log.begin("rule", draft_of("-v TOKEN=first-hunter2 job.sh"))
    try:
        async with asyncio.timeout(30):
            os.write(theirs, b"line\n" * 200 + b"first-")
            while "printed more" not in caplog.text:
                await asyncio.sleep(0.01)
            await asyncio.sleep(1.1)  # the second of the flood must pass
            for data in (b"hun", b"ter2\nwhole\n"):
                os.write(theirs, data)
                await asyncio.sleep(0.1)
            while "printed: whole" not in caplog.text:
                os.write(theirs, b"whole\n")
                await asyncio.sleep(0.1)
    finally:
        stderr_log.channel.close()
        os.close(theirs)
    assert "ter2" not in caplog.text
