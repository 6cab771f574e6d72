"""Sizes, durations and Grid Engine's spellings of numbers."""

from __future__ import annotations

import math
import re
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, Self

UNITS = {
    **{unit: 1000**power for power, unit in enumerate("kmgt", 1)},
    **{unit: 1024**power for power, unit in enumerate("KMGT", 1)},
}
SPANS = {"w": 604800.0, "d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
FAR_FUTURE = datetime(9000, 1, 1, tzinfo=UTC)

_DECIMAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_NUMBER = re.compile(
    rf"(?:0[xX](?P<hex>[0-9a-fA-F]+)|0(?P<octal>[0-7]+)|(?P<plain>[-+]?{_DECIMAL}(?:[eE][-+]?[0-9]+)?))"
    r"(?P<unit>[kmgtKMGT]?)"
)
_CLOCK = re.compile(rf"({_DECIMAL})?:({_DECIMAL})?:({_DECIMAL})?")
_SPAN = re.compile(rf"({_DECIMAL}) ?(ms|[wdhms]) ?")
_WORDS = {"infinity": math.inf, "inf": math.inf, "true": 1.0, "false": 0.0}


def tidy(number: float) -> float:
    """A result without the error of binary fractions: 3600 * 1.1 is 3960, and not a little more."""
    if number.is_integer() or not math.isfinite(number):
        return number
    for near in (float(round(number)), float(f"{number:.12g}")):
        if abs(number - near) <= abs(number) * 1e-14:
            return near
    return number


class Numeral(float):
    """A number that keeps its spelling, such as a table's cell `1.10`, which may really be a name."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Numeral, (self.text,)


def engine_number(text: str) -> float:
    """Read a number as Grid Engine does, whatever the resource's type: `h_rt=2m` is two million seconds."""
    if text.isdigit() and text.isascii() and text[0] != "0":  # as qmaster sends every time
        return float(text)
    if match := _NUMBER.fullmatch(text):
        hexadecimal, octal, plain, unit = match.groups()
        try:
            number = float(plain or (int(octal, 8) if octal else int(hexadecimal, 16)))
        except OverflowError:
            return math.inf
        return tidy(number * UNITS[unit]) if unit else number
    if match := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (float(field or 0) for field in match.groups())
        return tidy(hours * 3600 + minutes * 60 + seconds)
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    raise ValueError(f"{text!r} is not a number")


def number_text(number: float) -> str:
    """The plain spelling of a number: no exponent, no needless fraction."""
    if math.isinf(number):
        return "INFINITY" if number > 0 else "-INFINITY"
    return f"{float(number):.6f}".rstrip("0").rstrip(".")


class _Amount(float):
    """The base of Size and Duration. A text operand is read as the same type. Mixing the two is an error."""

    __slots__ = ()
    noun: ClassVar[str]

    def __new__(cls, value: float | str = 0) -> Self:
        if type(value) is cls:
            return value
        return float.__new__(cls, tidy(value if type(value) is float else float(cls._number(value))))

    def _with(self, number: float) -> Self:
        return float.__new__(type(self), tidy(number))

    @classmethod
    def _parse(cls, text: str) -> float:
        raise NotImplementedError

    @classmethod
    def _number(cls, value: object) -> float:
        kind = type(value)
        if kind is cls or kind is int or kind is float or kind is Numeral:
            return value  # type: ignore[return-value]
        if isinstance(value, str):
            return cls._parse(value.strip())
        found = f"the {value.noun} {value}" if isinstance(value, _Amount) else f"a {kind.__name__}"
        raise TypeError(f"expected a {cls.noun}, not {found}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __eq__(self, other: object) -> bool:
        try:
            return other is not None and float(self) == float(self._number(other))
        except (TypeError, ValueError):
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__

    def __lt__(self, other: float | str) -> bool:
        return float.__lt__(self, self._number(other))

    def __le__(self, other: float | str) -> bool:
        return float.__le__(self, self._number(other))

    def __gt__(self, other: float | str) -> bool:
        return float.__gt__(self, self._number(other))

    def __ge__(self, other: float | str) -> bool:
        return float.__ge__(self, self._number(other))

    def __add__(self, other: float | str) -> Self:
        return self._with(float.__add__(self, self._number(other)))

    def __radd__(self, other: Any) -> Any:
        return self + other

    def __sub__(self, other: float | str) -> Self:
        return self._with(float.__sub__(self, self._number(other)))

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Self:
        return self * -1

    def __abs__(self) -> Self:
        return -self if self < 0 else self

    def __mul__(self, other: float) -> Self:
        if isinstance(other, _Amount) or not isinstance(other, (int, float)):
            raise TypeError(f"a {self.noun} can be multiplied only by a plain number")
        return self._with(float.__mul__(self, other) if other and self else 0.0)

    __rmul__ = __mul__

    def __truediv__(self, other: float | str) -> Any:
        """Dividing by a number gives an amount. Dividing by an amount gives a plain number."""
        ratio = tidy(float.__truediv__(self, self._number(other)))
        return ratio if isinstance(other, (_Amount, str)) else self._with(ratio)

    def __floordiv__(self, other: float | str) -> Any:
        ratio = tidy(float.__truediv__(self, self._number(other))) // 1
        return ratio if isinstance(other, (_Amount, str)) else self._with(ratio)

    def __mod__(self, other: float | str) -> Self:
        return self._with(float.__mod__(self, self._number(other)))


class Size(_Amount):
    """Bytes. `Size("2G")`: K, M, G and T are powers of 1024; k, m, g and t are powers of 1000."""

    __slots__ = ()
    noun = "size"

    @classmethod
    def _parse(cls, text: str) -> float:
        if _NUMBER.fullmatch(text) or text.lower() == "infinity":
            return engine_number(text)
        raise ValueError(f"{text!r} is not a size: write a number and K, M, G or T, such as 4G")

    def __str__(self) -> str:
        """Exact to the byte, and with a unit, in a form that every engine reads."""
        if not math.isfinite(self):
            return number_text(self)
        count = math.ceil(self)
        for unit in "TGMKtgmk":
            if count and count % UNITS[unit] == 0:
                return f"{count // UNITS[unit]}{unit}"
        return f"{number_text(count / 1000)}k"

    def readable(self) -> str:
        """As a person would write it. This may be rounded, so it is only for messages."""
        count = float(self)
        if not math.isfinite(count):
            return number_text(count)
        if count < 0:
            return f"-{(-self).readable()}"
        if count < 1000:
            return {0: "0", 1: "1 byte"}.get(math.ceil(count), f"{math.ceil(count)} bytes")
        if (exact := str(self))[:-1].isdigit() and len(exact) <= 5:
            return exact
        binary, decimal = (next((u for u in units if count >= UNITS[u]), "k") for units in ("TGMK", "tgmk"))
        for unit in (binary, decimal):
            if abs(round(count / UNITS[unit], 2) * UNITS[unit] - count) < 1:
                return f"{number_text(round(count / UNITS[unit], 2))}{unit}"
        rounded = round(count / UNITS[binary], 2)
        # A size that is over a limit of 4G must not be shown as 4G.
        side = "just over " if count > rounded * UNITS[binary] else "just under "
        return f"{side if (rounded * 2).is_integer() else ''}{number_text(rounded)}{binary}"


class Duration(_Amount):
    """Seconds. `Duration("4:00:00")`, or with the units w, d, h, m, s and ms: `Duration("1h30m")`."""

    __slots__ = ()
    noun = "duration"

    @classmethod
    def _parse(cls, text: str) -> float:
        if _CLOCK.fullmatch(text) or text.lower() == "infinity":
            return engine_number(text)
        if re.fullmatch(_DECIMAL, text):
            return float(text)
        if re.fullmatch(f"(?:{_SPAN.pattern})+", text):
            return tidy(sum(float(count) * SPANS[unit] for count, unit in _SPAN.findall(text)))
        raise ValueError(f"{text!r} is not a duration: write hours:minutes:seconds (4:00:00), or 90s, 4h, 7d")

    def __str__(self) -> str:
        if not math.isfinite(self):
            return number_text(self)
        minutes, seconds = divmod(math.ceil(abs(float(self))), 60)
        return f"{'-' if float(self) < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"

    def __radd__(self, other: Any) -> Any:
        if not isinstance(other, datetime):
            return self + other
        if float(self) >= (FAR_FUTURE - other.astimezone(UTC)).total_seconds():
            return FAR_FUTURE
        return (other.astimezone(UTC) + timedelta(seconds=float(self))).astimezone()
