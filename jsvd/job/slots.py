"""The ranges of -pe and -t, and which one range of a list such as `1,2,4-8` the engine sends to a JSV."""

import re

from jsvd.job.params import OPEN_RANGE
from jsvd.job.verdicts import Side

_Range = tuple[int, int]
_TASK = r"\+?0*([1-9][0-9]{0,9})"
_TASKS = re.compile(f"{_TASK}(?:[-:.]{_TASK}(?::{_TASK})?)?")


def sent_range(text: str, side: Side) -> _Range:
    """If the list gives some slot count twice, a real client may send a different range."""
    ranges: list[_Range] = []
    for low, high in map(_range, text.split(",")):
        for other in [other for other in ranges if other[0] <= high and low <= other[1]]:
            ranges.remove(other)
            low, high = min(low, other[0]), max(high, other[1])
        ranges.insert(0 if ranges and low < ranges[0][0] else len(ranges), (low, high))
    return ranges[-1] if side == "client" else _lowest_series(sorted(ranges))


def _range(text: str) -> _Range:
    match = re.fullmatch(r"([0-9]{1,7})?(?:(-|(?<=.)[:.](?=.))([0-9]{1,7})?)?", text)
    if not match or not text:
        raise ValueError("give slots as 4, 4-8, 4- or -8")
    first = int(match[1] or 1)
    low, high = sorted((first, int(match[3] or OPEN_RANGE) if match[2] else first))
    if low < 1:
        raise ValueError("a job has at least 1 slot")
    return low, high


def _lowest_series(ranges: list[_Range]) -> _Range:
    """qmaster joins evenly spaced counts into a range with a step, and sends no step: `2,64` is 2 to 64."""
    (least, most), step = ranges[0], 1
    for low, high in ranges[1:]:
        if least == most and low == high:
            step = low - most
        if low != most + step or (low != high and step != 1):
            break
        most = high
    return least, most


def task_range(text: str) -> tuple[int, int, int]:
    """The first task, the last and the step. A list must add up to one range, as `1,3,5` does."""
    ranges = []
    for part in text.split(","):
        if not (match := _TASKS.fullmatch(part)):
            raise ValueError("give tasks as FIRST-LAST or FIRST-LAST:STEP, counting from 1")
        first, last = sorted((int(match[1]), int(match[2] or match[1])))
        ranges.append((first, last, int(match[3] or 1)))
    (first, last, step), *others = sorted(set(ranges))
    for low, high, stride in others:
        if first == last and low == high:
            step = low - last
        if low != last + step or (low != high and stride != step):
            raise ValueError("give one range of tasks, as FIRST-LAST or FIRST-LAST:STEP")
        last = high
    return first, last, step
