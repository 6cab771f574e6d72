"""Short seeded libFuzzer runs, under AddressSanitizer and UBSan, over all that the shim parses.

For a long run: JSVD_FUZZ_SECONDS=120 pytest tests/shim/test_fuzz.py
"""

import os
import subprocess
from pathlib import Path

import msgpack
import pytest

from tests.rig.common import ROOT


def engine_inputs():
    head = [b"PARAM VERSION 1.0\n", b"PARAM CONTEXT client\n"]
    page = b"PARAM CMDARG0 x\xfe\xfe\n"
    cut = [b"ENV ADD X xxxxxx\xfe\xfe", b"\xfe\xfe" + b"x" * 15]
    for body in [[b"PARAM N a\n", b"ENV ADD A b\n"], [page, b"BEGIN\n", b"PARAM N a\n"], cut]:
        copy = b"\xff".join([*head, *body, b"BEGIN\n"]) + b"\xff"
        for mode in [0, 2, 4, 10, 20, 36]:
            yield bytes([mode]) + (b"START\n\xff" + copy * (3 if mode & 4 else 2)) * 2 + b"QUIT\n"
            yield bytes([mode | 1]) + (b"START\n\xff\xff" + copy + b"\xff") * 2 + b"QUIT\n"


LINES = b"PARAM A x\nPARAM R y\nPARAM binding_exp_n 2\nENV ADD A b\nENV DEL B\nLOG INFO hello\n"
VALUES = [b"a\nb\0\x01\x01\nBEGIN\0\x01\x01\nPARAM N x\0\x01\x05\0E\x01\x01\0\x01\x10BEGIN", b"\x01\x01"]
TARGETS = {
    "bootstrap": ("buffer settings", [b"# Version: 8.1.9\nlistener_threads 2\n worker_threads\t31\r\n"]),
    "cutting": (
        "buffer copy job lines",
        [*VALUES, b"a\0b\0Ec", b"a\nPARAM N x", b"a\nBEGIN\nPARAM VERSION 1.0\0b\nENV ADD A b"],
    ),
    "engine_input": ("buffer copy frame job lines lockstep plain verdict", list(engine_inputs())),
    "messages": ("buffer copy job", VALUES),
    "reply": (
        "buffer frame lines",
        [
            msgpack.packb([1, LINES, b"RESULT STATE CORRECT\n"]),
            msgpack.packb([1, LINES * 4, b"RESULT STATE REJECT_WAIT later\n", *range(16)]),
            msgpack.packb([1, b"PARAM A " + b"x" * 8991 + b"\n", b"RESULT STATE ACCEPT\n"]),
        ],
    ),
    "settings": (
        "buffer settings",
        [
            b'\xef\xbb\xbf# ours\r\nsocket = "/run/a b" # here\r\non_failure\xc2\xa0= accept\r\n',
            b"timeout_ms=4500\nhandshake = 'plain' ; why\n",
        ],
    ),
}


@pytest.mark.system
@pytest.mark.parametrize("target", TARGETS)
def test_no_input_breaks(target, tmp_path):
    parts, seeds = TARGETS[target]
    sources = [Path(__file__).with_name("fuzz") / f"{target}.c"]
    sources += [ROOT / "jsvshim" / f"{part}.c" for part in parts.split()]
    flags = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    flags += ["-Dexit=leave"] if target == "engine_input" else []
    subprocess.run(["clang", *flags, "-I", ROOT / "jsvshim", "-o", tmp_path / target, *sources], check=True)
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)

    seconds = os.getenv("JSVD_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=3000"]
    done = subprocess.run(
        [tmp_path / target, *length, "-timeout=20", corpus], cwd=tmp_path, capture_output=True
    )
    report = done.stderr.decode(errors="replace")
    assert done.returncode == 0, report[-5000:]
    print(report[-300:])
