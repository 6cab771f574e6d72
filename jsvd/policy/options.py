"""The base and the value types for tables of settings, and for a built-in rule's `with`."""

import shlex
import shutil
from collections.abc import Callable
from datetime import date, datetime, time
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainValidator, WithJsonSchema

from jsvd.expression.windows import Window
from jsvd.job.values import Duration, Size


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


def _reader(kind: Callable[[Any], Any], above_zero: bool = False) -> PlainValidator:
    def read(value: object) -> Any:
        try:
            result = kind(value)
        except TypeError as error:
            raise ValueError(str(error)) from None
        if isinstance(result, float) and not (result > 0 if above_zero else result >= 0):
            raise ValueError(f"it should be {'more than 0' if above_zero else '0 or more'}")
        return result

    return PlainValidator(read)


def _words(value: object) -> object:
    words = shlex.split(value) if isinstance(value, str) else value
    if words == []:
        raise ValueError("the command is empty")
    return words


def split_names(texts: list[str]) -> list[str]:
    """No such name holds a comma, so `"alice, bob"` is two, as in Grid Engine's own lists."""
    return [name for text in texts for name in map(str.strip, text.split(",")) if name]


def window_text(value: object) -> str:
    """A window from text, from TOML's own dates and times, or from a list of these."""
    if isinstance(value, list) and value:
        return "; ".join(map(window_text, value))
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone().replace(tzinfo=None)
    if not isinstance(value, str | date | time):
        raise ValueError(f"expected a time window such as 'Mon-Fri 08:00-18:00', not {value!r:.60}")
    return str(value)


def _day(value: object) -> object:
    if isinstance(value, str):
        try:
            value = (date if len(value := value.strip()) <= 10 else datetime).fromisoformat(value)
        except ValueError:
            raise ValueError(f"{value!r:.60} is not a day: write it like 2027-03-15") from None
    if not isinstance(value, date) or value.year < 1970:
        raise ValueError(f"expected a day such as 2027-03-15, not {value!r:.60}")
    return value


# For `jsvd schema`: what may be written, where a validator reads more than the field's own type.
_AMOUNT = WithJsonSchema({"type": ["string", "number"]})
_TEXTS = WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}})

SizeOption = Annotated[Size, _reader(Size), _AMOUNT]
DurationOption = Annotated[Duration, _reader(Duration), _AMOUNT]
Period = Annotated[Duration, _reader(Duration, above_zero=True), _AMOUNT]
WindowOption = Annotated[Window, _reader(lambda value: Window(window_text(value))), _TEXTS]
Day = Annotated[date, PlainValidator(_day), WithJsonSchema({"type": "string"})]  # or a day and a time
Texts = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one), _TEXTS]
NameList = Annotated[Texts, AfterValidator(split_names)]  # of users, groups, variables or the like
Command = Annotated[list[str], BeforeValidator(_words), _TEXTS]  # split as a shell would, but run without one


def find_program(name: str, directory: Path) -> Path:
    """A command's program: beside the policy, or for a bare name also on the PATH."""
    beside = directory / name
    found = shutil.which(beside) or (None if "/" in name or beside.is_file() else shutil.which(name))
    if found is None and beside.is_file():
        raise ValueError(f"{beside} is not executable: run chmod +x on it.")
    if found is None:
        missing = beside if "/" in name else f"{name} on the PATH or in {directory}"
        raise ValueError(f"there is no command {missing}.")
    return Path(found).absolute()
