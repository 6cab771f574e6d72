"""holds.json in the state directory: the holds that jsvd has set. It survives a restart and a power cut."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from jsvd.job.errors import JsvdError
from jsvd.process.files import replace_durably

FORMAT_VERSION = 1
FILE_NAME = "holds.json"


class HoldsError(JsvdError):
    """holds.json cannot be read or written, so no hold is set or lifted."""


class HeldJob(BaseModel):
    """`jsvd.queued.holds` explains the terms."""

    user: str
    submitted: float
    tasks: list[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]]
    """Ranges: first, last and step."""
    rules: list[str]
    status: Literal["holding", "held", "lifting", "shared", "released"]
    """`holding` and `lifting`: qhold or qrls was started, and may or may not have done its work."""
    version: int
    marks: list[str] = Field(min_length=3, max_length=3)
    options: str = ""
    """Of a job that is `released`: a digest of the options that it had then."""

    def tasks_among(self, shown: set[int]) -> set[int]:
        """A range is followed only as far as `shown` goes, since a damaged one may have no end."""
        end = max(shown, default=0)
        ranges = (range(first, min(last, end) + 1, step or 1) for first, last, step in self.tasks)
        return {task for tasks in ranges for task in tasks if task in shown}


class _Header(BaseModel):
    version: int = FORMAT_VERSION


class _File(_Header):
    jobs: dict[int, HeldJob]


def load_held_jobs(state_dir: Path) -> dict[int, HeldJob]:
    path = state_dir / FILE_NAME
    try:
        data = path.read_bytes()
        if (version := _Header.model_validate_json(data).version) != FORMAT_VERSION:
            raise HoldsError(
                f"{path} is of version {version}, and this jsvd reads {FORMAT_VERSION}: upgrade jsvd"
            )
        return _File.model_validate_json(data).jobs
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise HoldsError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError:
        fix = "move it away, and release jsvd's holds with `qrls -h s`"
        raise HoldsError(f"{path} is damaged: {fix}") from None


def save_held_jobs(state_dir: Path, jobs: dict[int, HeldJob]) -> None:
    try:
        replace_durably(state_dir / FILE_NAME, _File(jobs=jobs).model_dump_json())
    except OSError as error:
        raise HoldsError(f"cannot write in {state_dir}: {error.strerror}") from None
