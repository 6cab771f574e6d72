"""A scriptable stand-in for the daemon."""

import contextlib
import socket
import threading

import msgpack

ACCEPT = b"RESULT STATE ACCEPT\n"
CORRECT = b"RESULT STATE CORRECT\n"


def frame(value):
    body = msgpack.packb(value)
    return len(body).to_bytes(4, "big") + body


def reply(lines=b"", result=None):
    return frame([1, lines, result or (CORRECT if lines else ACCEPT)])


def reject(text):
    return reply(result=b"RESULT STATE REJECT " + text + b"\n")


def param(job, name):
    """The value of a parameter among a job's messages."""
    prefix = b"PARAM %s " % name.encode()
    return next((message.removeprefix(prefix) for message in job if message.startswith(prefix)), None)


class StandIn:
    """Answers each job, a list of messages, with the bytes `script(job)`; None closes the connection."""

    def __init__(self, path, script=lambda job: reply()):
        self.path = path
        self.script = script
        self.requests = []
        self.connections = []
        self._listener = None

    @property
    def jobs(self):
        return [request[2].split(b"\0") for request in self.requests]

    def start(self):
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.path))
        self.path.chmod(0o666)
        self._listener.listen()
        threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()
        return self

    def stop(self):
        self.path.unlink(missing_ok=True)
        for end in [self._listener, *self.connections]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener):
        with listener, contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                self.connections.append(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
            while head := stream.read(4):
                size = int.from_bytes(head, "big")
                if len(body := stream.read(size)) < size:
                    return
                request = msgpack.unpackb(body)
                self.requests.append(request)
                if (answer := self.script(request[2].split(b"\0"))) is None:
                    return
                connection.sendall(answer)
