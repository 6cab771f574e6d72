"""Grid Engine's side of the plain handshake, for tests that need no engine."""

import contextlib
import signal
import subprocess

JOB = [b"PARAM VERSION 1.0", b"PARAM CONTEXT server", b"PARAM USER ann", b"PARAM N job", b"ENV ADD A b"]
CLIENT_JOB = [message.replace(b"server", b"client") for message in JOB]


def text(messages):
    return b"".join(message + b"\n" for message in messages)


class Pipes:
    def __init__(self, process):
        self.process = process

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def read_until(self, prefix):
        lines = []
        while not lines or not lines[-1].startswith(prefix):
            line = self.process.stdout.readline()
            assert line.endswith(b"\n"), f"the shim ended after {lines}"
            lines.append(line[:-1])
        return lines

    def begin(self, data):
        self.send(b"START\n")
        assert self.read_until(b"STARTED") == [b"SEND ENV", b"STARTED"]
        self.send(data)

    def answer(self):
        return [line for line in self.read_until(b"RESULT") if line != b"SEND ENV"]

    def verify(self, job=JOB):
        """The lines with which the shim answers a job."""
        self.begin(text([*job, b"BEGIN"]))
        return self.answer()


@contextlib.contextmanager
def driving(shim, **options):
    """Run the shim; at the end it has to quit cleanly, with nothing more said and nothing on stderr."""
    pipe = subprocess.PIPE
    with subprocess.Popen([shim], stdin=pipe, stdout=pipe, stderr=pipe, **options) as process:
        previous = signal.signal(signal.SIGALRM, lambda *_: process.kill())
        signal.alarm(40)  # a shim that hangs fails the test
        try:
            yield Pipes(process)
            process.stdin.write(b"QUIT\n")
            process.stdin.close()
            assert (process.stdout.read(), process.stderr.read(), process.wait()) == (b"", b"", 0)
        finally:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, previous)
            process.kill()
