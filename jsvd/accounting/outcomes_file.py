"""Keeps `Outcomes` across restarts, in the state directory.

Each line is JSON. The first has the version, and each other is [user, submitted kind, accepted kind].
"""

import json
from pathlib import Path

from jsvd.accounting.past import KIND_BYTES, Outcomes
from jsvd.job.errors import JsvdError
from jsvd.process.files import replace_durably

_NAME, _VERSION = "similar-jobs.jsonl", 1


class LaterVersion(JsvdError):
    """The file is a later release's, and must be left as it is."""


def load_outcomes(state_dir: Path) -> Outcomes:
    """Raises OSError, LaterVersion, or ValueError for a damaged file."""
    outcomes, path = Outcomes(), state_dir / _NAME
    try:
        with path.open() as file:
            if (version := json.loads(file.readline())["version"]) != _VERSION:
                raise LaterVersion(f"{path} has version {version}, and this jsvd reads {_VERSION}")
            for user, *texts in map(json.loads, file):
                submitted, accepted = map(bytes.fromhex, texts)
                if not (isinstance(user, str) and len(submitted) == len(accepted) == KIND_BYTES):
                    raise ValueError
                outcomes.add(user, submitted, accepted)
    except FileNotFoundError:
        pass
    except (ValueError, TypeError, LookupError, RecursionError):
        raise ValueError(f"{path} is damaged") from None
    return outcomes


def save_outcomes(state_dir: Path, outcomes: Outcomes) -> None:
    lines = [json.dumps({"version": _VERSION})]
    lines += [json.dumps([user, submitted.hex(), accepted.hex()]) for user, submitted, accepted in outcomes]
    replace_durably(state_dir / _NAME, "\n".join([*lines, ""]))
