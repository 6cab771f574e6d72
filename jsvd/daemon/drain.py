"""Draining: deferring every submission, until told otherwise or until a set time, across restarts."""

import json
import logging
import os
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from jsvd.job.text import show

FORMAT_VERSION = 1
MESSAGE_LIMIT = 1000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Drain:
    since: float
    message: str | None = None
    until: float | None = None
    except_groups: tuple[str, ...] = ()

    @property
    def reason(self) -> str:
        text = (self.message or "The cluster is not taking jobs at the moment").strip()
        when = (
            f"after {show(datetime.fromtimestamp(self.until).replace(microsecond=0))}"
            if self.until
            else "later"
        )
        return f"{text}{'' if text[-1:] in '.!?' else '.'} Please try again {when}."


def save_drain(state_dir: Path, drain: Drain | None) -> None:
    path, draft = state_dir / "drain.json", state_dir / "drain.json.new"
    if drain is None:
        path.unlink(missing_ok=True)
    else:
        with draft.open("w") as file:
            json.dump({"version": FORMAT_VERSION, **asdict(drain)}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    folder = os.open(state_dir, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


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
    message, until, groups = fields["message"], fields["until"], fields["except_groups"]
    if not (
        isinstance(message, str | None) and isinstance(until, int | float | None) and isinstance(groups, list)
    ):
        raise TypeError("a drain's message, time or groups are of the wrong type")
    if until is not None and not 0 < until < 2**33:
        raise ValueError("a drain's time is out of range")
    return Drain(since, message, until, tuple(map(str, groups)))
