"""Starts jsvd on the university's policy, sends sample jobs through the real shim, and stops.
Then it has `jsvd compare` find the mistake in a port of a JSV.

No Grid Engine is needed: this script sends the shim what qmaster would send, using the plain handshake.
"""

import contextlib
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path

from jsvd.job.qsub import Submitter, parse_qsub
from jsvd.job.resources import STOCK
from jsvd.protocol.decode import messages_of

BIN = Path(sys.executable).parent
EXAMPLE = Path(__file__).parent / "university"
PORT = Path(__file__).parent / "port"
LINES = (
    "qsub job.sh",
    "qsub -pe smp 16 -l h_rt=48:00:00,h_vmem=4G -q short.q job.sh",
    "qsub -pe mpi 48 -l h_rt=200:00:00 job.sh",
    "qsub -P phys_prj job.sh",
    "qrsh -l h_rt=12:00:00 hostname",
)


def output(*argv: object) -> str:
    return subprocess.run(list(map(str, argv)), check=True, capture_output=True, text=True).stdout.strip()


def verify(shim: subprocess.Popen[str], messages: list[str]) -> list[str]:
    assert shim.stdin and shim.stdout
    reply: list[str] = []
    for lines, last in ((["START"], "STARTED"), ([*messages, "BEGIN"], "RESULT")):
        print(*lines, sep="\n", file=shim.stdin, flush=True)
        for line in shim.stdout:
            reply += [] if line.startswith(("SEND", "STARTED")) else [line.rstrip()]
            if line.startswith(last):
                break
    return reply


def compare() -> None:
    print(f"\nThe daemon is stopped.\n\n{PORT} has a JSV in shell, and a port of it with a mistake.")
    arguments = ["compare", "old-jsv.sh", "first-try.toml", "-n", "500"]
    print(f"\n$ jsvd {shlex.join(arguments)}")
    done = subprocess.run([BIN / "jsvd", *arguments], cwd=PORT, capture_output=True, text=True)
    if "Difference 1" not in done.stdout:
        sys.exit(done.stdout + done.stderr)
    print(done.stdout.strip())
    print("\nThe mistake: the port tests the lower end of a range of slots, and the JSV tests the upper end.")


def main() -> None:
    user, group = output("id", "-un"), output("id", "-gn")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jsvd-demo-")))
        path = directory / "jsvd.sock"
        (directory / "policy.toml").write_text((EXAMPLE / "policy.toml").read_text())
        (directory / "projects.csv").write_text(f"group,project\n{group},chem_prj\n")
        (directory / "jsvshim").symlink_to(BIN / "jsvshim")
        (directory / "jsvshim.conf").write_text(f"socket = {path}\nhandshake = plain\n")

        print(f"Starting jsvd on {EXAMPLE / 'policy.toml'}, with your group in the project chem_prj.")
        options = ["--socket", path, "--state-dir", directory / "state", "--metrics", f"127.0.0.1:{port}"]
        log = stack.enter_context((directory / "log").open("w+"))
        argv = [BIN / "jsvd", "serve", "-c", directory / "policy.toml", *options]
        daemon = stack.enter_context(subprocess.Popen(list(map(str, argv)), stderr=log))
        stack.callback(daemon.terminate)
        while "serving" not in (directory / "log").read_text():
            if daemon.poll() is not None:
                sys.exit((directory / "log").read_text())
            time.sleep(0.05)

        pipe = subprocess.PIPE
        shim = stack.enter_context(
            subprocess.Popen([directory / "jsvshim"], stdin=pipe, stdout=pipe, text=True)
        )
        print("Below each job is the shim's reply to Grid Engine: the edits, and then the verdict.")
        for number, line in enumerate(LINES, 1):
            draft = parse_qsub(shlex.split(line), Submitter(user, group, datetime.now()), STOCK)
            print(f"\n$ {line}")
            for answer in verify(shim, messages_of(draft.params | {"JOB_ID": str(number)}, draft.env)):
                print(f"    {answer}")

        print("\n$ jsvd why 2")
        print(output(BIN / "jsvd", "why", "--socket", path, 2))

        print("\nSome of what Prometheus would scrape:")
        scrape = stack.enter_context(contextlib.closing(HTTPConnection("127.0.0.1", port)))
        scrape.request("GET", "/metrics")
        for line in scrape.getresponse().read().decode().splitlines():
            if re.match(r"jsvd_(queue_)?submissions_total.* [1-9]|jsvd_verify_duration_seconds_[sc]", line):
                print(f"    {line}")
    compare()
    print("\nNext: docs/tutorial.md puts jsvd in front of a real, throwaway Grid Engine.")


if __name__ == "__main__":
    main()
