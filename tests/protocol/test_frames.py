import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsvd.protocol.frames import FRAME_LIMIT, FrameError, FrameReader, frame

MESSAGE = [1, "job", b"PARAM N \xff", 3000]


def read(*pieces):
    reader, messages = FrameReader(requests=True), []
    for piece in pieces:
        reader.feed(piece)
        messages += iter(reader.next, None)
    return messages


def test_a_frame_is_read_whole_bytewise_and_with_trailing_bytes():
    data = frame(MESSAGE)
    assert read(data) == read(*(bytes([byte]) for byte in data)) == read(data + data[:5]) == [MESSAGE]
    assert read(data * 2) == [MESSAGE] * 2


def test_only_a_jobs_text_may_be_large():
    assert read(frame([1, "job", b"x" * (8 << 20), 3000]))[0][3] == 3000
    with pytest.raises(FrameError, match="not a job"):
        read(frame([1, "control", "status", {"x": [0] * 100_000}])[:20])


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (FRAME_LIMIT.to_bytes(4, "big"), "over the limit of 8 MiB"),
        (b"\0\0\0\1\xc1", "not valid msgpack"),
        (frame({"a": 1}), "not an array"),
        (frame([2, "job"]), "upgrade the older side"),
    ],
)
def test_nonsense_is_named_as_soon_as_it_shows(data, problem):
    with pytest.raises(FrameError, match=problem):
        read(data)


@given(st.binary(max_size=40))
def test_any_body_gives_a_message_or_a_frame_error(body):
    with contextlib.suppress(FrameError):
        assert read(len(body).to_bytes(4, "big") + body)[0][0] == 1
