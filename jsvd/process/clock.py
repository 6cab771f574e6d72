"""The steady clock, by which every age and every window is measured.

The system's clock can be set, by hand or by NTP, so it is used only to say when something happened.
"""

import time

_ORIGIN = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def steady_time() -> float:
    """Seconds since 1970 as they were when this process started, plus the time that has really passed.

    Unlike `time.monotonic`, it goes on while the machine is suspended. Do not compare it across processes.
    """
    return time.clock_gettime(time.CLOCK_BOOTTIME) + _ORIGIN
