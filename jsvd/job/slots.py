"""Which one range of a slot list such as `1,2,4-8` Son of Grid Engine sends to a JSV."""

import re

from jsvd.job.params import OPEN_RANGE
from jsvd.job.verdicts import Side

Range = tuple[int, int]


def sent_range(text: str, side: Side) -> Range:
    """If the list gives some slot count twice, a real client may send a different range."""
    ranges: list[Range] = []
    for low, high in map(_range, text.split(",")):
        for other in [other for other in ranges if other[0] <= high and low <= other[1]]:
            ranges.remove(other)
            low, high = min(low, other[0]), max(high, other[1])
        ranges.insert(0 if ranges and low < ranges[0][0] else len(ranges), (low, high))
    return ranges[-1] if side == "client" else _lowest_series(sorted(ranges))


def _range(text: str) -> Range:
    match = re.fullmatch(r"([0-9]{1,7})?(?:(-)([0-9]{1,7})?)?", text)
    if not match or not (match[1] or match[3]):
        raise ValueError("give slots as 4, 4-8, 4- or -8")
    first = int(match[1] or 1)
    low, high = sorted((first, int(match[3] or OPEN_RANGE) if match[2] else first))
    if low < 1:
        raise ValueError("a job has at least 1 slot")
    return low, high


def _lowest_series(ranges: list[Range]) -> Range:
    """qmaster joins evenly spaced counts into a range with a step, and sends no step: `2,64` is 2 to 64."""
    (least, most), step = ranges[0], 1
    for low, high in ranges[1:]:
        if least == most and low == high:
            step = low - most
        if low != most + step or (low != high and step != 1):
            break
        most = high
    return least, most
