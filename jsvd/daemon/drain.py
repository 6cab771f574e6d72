"""A drain defers every submission until it is turned off or its time ends. It survives a restart."""

import json
import logging
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from jsvd.job.text import show
from jsvd.process.files import replace_durably

FORMAT_VERSION = 1
MESSAGE_LIMIT = 1000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Drain:
    """The settings of `jsvd drain on`. Times are in seconds since the epoch."""

    since: float
    message: str | None = None
    until: float | None = None
    except_groups: tuple[str, ...] = ()

    @property
    def reason(self) -> str:
        text = (self.message or "The cluster is not taking jobs at the moment").strip()
        end = self.until and datetime.fromtimestamp(self.until).replace(microsecond=0)
        when = f"after {show(end)}" if end else "later"
        return f"{text}{'' if text[-1:] in '.!?' else '.'} Please try again {when}."


def save_drain(state_dir: Path, drain: Drain | None) -> None:
    """Store the drain, or remove it if None. A power cut leaves either the old state or the new one."""
    text = json.dumps({"version": FORMAT_VERSION, **asdict(drain)}) if drain else None
    replace_durably(state_dir / "drain.json", text)


def load_drain(state_dir: Path) -> Drain | None:
    path = state_dir / "drain.json"
    try:
        stored = json.loads(path.read_text())
        if stored["version"] != FORMAT_VERSION:
            raise ValueError(f"its format is version {stored['version']}")
        return drain_of(stored, datetime.fromtimestamp(stored["since"]).timestamp())
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, OverflowError) as error:
        _log.error("%s cannot be read (%s), so the drain stays on: end it with `jsvd drain off`", path, error)
        return Drain(path.lstat().st_mtime)


def drain_of(fields: dict[str, object], since: float) -> Drain:
    """Check and convert the fields of a command or of drain.json."""
    message, until, groups = fields["message"], fields["until"], fields["except_groups"]
    if not (
        isinstance(message, str | None) and isinstance(until, int | float | None) and isinstance(groups, list)
    ):
        raise TypeError("a drain's message, time or groups are of the wrong type")
    if until is not None and not 0 < until < 2**33:
        raise ValueError("a drain's time is out of range")
    return Drain(since, message, until, tuple(map(str, groups)))
