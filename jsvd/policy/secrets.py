"""What counts as a secret, for the log, the history and the notes in replies; and hiding one in a text.

The value of an environment variable is never logged or stored, unless `visible_env` lists its name. A rule
or the submitter may also have copied the value into other text, where it has to be searched for. That
search is made for the variables that a rule reads, and for those with a name such as API_TOKEN.
"""

import bisect
import re
from collections.abc import Callable, Collection, Container, Iterable
from fnmatch import fnmatchcase
from typing import Literal

from jsvd.expression.dependencies import ANY_VARIABLE
from jsvd.job.cache import BoundedCache
from jsvd.job.draft import Draft

HIDDEN = "(hidden)"
_SHORTEST = 4  # a shorter value would often be found in a text by chance
_NO_SECRETS = ("true", "false")  # common values of resources, and of TOKENIZERS_PARALLELISM
_HEAD = 32  # a message may quote only the beginning of a long value
_MARGIN = 2 * _HEAD  # more than it takes to recognise the start of a value
_SPARE_STEPS = 1000  # for each text, besides one for each character
_FEW = 200  # up to this many, it is quicker to look for each secret than at each place in a text
_ESCAPE = re.compile(r"\\[nrtabv]")


_SECRET_NAME = re.compile("TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?:^|_|API)(?:KEY|PASS|PAT)(?:_|$)", re.I)
_LONGEST_CACHED_NAME = 200

Secrecy = Literal["visible", "hidden", "searched"]


class Secrets:
    """One policy's secrets. `visible` is its visible_env, and `read` the variables that its rules read."""

    def __init__(self, visible: Collection[str], read: Collection[str] = ()) -> None:
        self.visible, self.read = tuple(visible), tuple(read)
        self.reads_all = ANY_VARIABLE in read
        self._by_name = BoundedCache[str, Secrecy](4096)
        self._cache_key = f"hider of {self.visible} {self.read}"

    def secrecy(self, name: str) -> Secrecy:
        """A `searched` value is hidden, and also searched for in other texts."""
        if secrecy := self._by_name.get(name):
            return secrecy
        if any(fnmatchcase(name, pattern) for pattern in self.visible):
            secrecy = "visible"
        else:
            secrecy = "searched" if name in self.read or _SECRET_NAME.search(name) else "hidden"
        return self._by_name.remember(name, secrecy) if len(name) <= _LONGEST_CACHED_NAME else secrecy

    def is_visible(self, name: str) -> bool:
        return self.secrecy(name) == "visible"

    def hide_in(self, text: str, draft: Draft) -> str:
        """`text` without this job's secrets."""
        return self.hider(draft)(text)

    def hider(self, draft: Draft, with_edits: bool = False) -> "Hider":
        """Hides this job's secrets. It is made once for a job, however many texts there are.

        `with_edits` is for a job that is decided: it adds the secrets that rules have set.
        """
        edits = draft.change_log if with_edits else ()
        added = [new for is_env, name, _, new in edits if is_env and new and self.secrecy(name) == "searched"]
        hider = draft.cache.get(self._cache_key)
        if added or not isinstance(hider, Hider):
            wanted = ("searched", "hidden") if self.reads_all else ("searched",)
            values = [value for name, value in draft.sent_env.items() if self.secrecy(name) in wanted]
            hider = Hider(
                _forms_of(values + added, (draft.sent.get("USER", ""), draft.sent.get("GROUP", "")))
            )
            if not added:
                draft.cache[self._cache_key] = hider
        return hider


class Hider:
    """Replaces secrets in texts, in time that depends on a text's length and not on the number of secrets.

    A secret is recognised by its *head*, its first _HEAD characters, and is hidden as far as the text goes on
    to quote it. Heads are indexed by their first _SHORTEST characters. Values can be made so alike that this
    index does not help. A text that takes too many steps for that reason is hidden as a whole.
    """

    def __init__(self, forms: Iterable[str]) -> None:
        self._by_head: dict[str, list[str]] = {}
        self._head_lengths: dict[str, set[int]] = {}
        for form in forms:
            self._by_head.setdefault(head := form[:_HEAD], []).append(form)
            self._head_lengths.setdefault(form[:_SHORTEST], set()).add(len(head))

    def __call__(self, text: str) -> str:
        pieces: list[str] = []
        done, steps = 0, _SPARE_STEPS + len(text)
        for start in self._starts(text):
            end, covered = start, max(0, done - start)  # what is hidden already is not compared again
            for length in self._head_lengths[text[start : start + _SHORTEST]]:
                steps -= 1
                for form in self._by_head.get(text[start : start + length], ()):
                    quoted = _quoted(form, text, start, covered)
                    end, steps = max(end, start + quoted), steps - 1 - max(0, quoted - covered) // _HEAD
                    if steps < 0:
                        return HIDDEN
            if steps < 0:
                return HIDDEN
            if end > start >= done:  # otherwise it overlaps the last secret, and they are hidden as one
                pieces += text[done:start], HIDDEN
            if end > start:
                done = max(done, end)
        return "".join(pieces) + text[done:]

    def in_start(self, text: str, length: int) -> str:
        """For a text of which only `length` characters will be shown. The rest is not searched."""
        return self(text) if len(text) <= length + _MARGIN else hide_in_cut(text[: length + _MARGIN], self)

    def _starts(self, text: str) -> Iterable[int]:
        """The places at which a secret may begin."""
        known = self._head_lengths
        if len(known) <= _FEW and not any(start in text for start in known):
            return ()
        return (at for at in range(len(text)) if text[at : at + _SHORTEST] in known)


def hide_in_cut(text: str, hide: Callable[[str], str]) -> str:
    """Hide the secrets in a text that has been truncated.

    It may end with so little of a secret that `hide` misses it, so the last _MARGIN characters are
    dropped. That cut can split another secret. But that one is hidden in the longer text, so the two
    results differ from where it starts, and only their common prefix is kept.
    """
    whole = hide(text)
    return whole[: _common_length(whole, hide(text[:-_MARGIN]))] + "..."


def _common_length(one: str, other: str) -> int:
    """How many characters the two have in common at their start."""
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect(lengths, False, key=lambda length: not one.startswith(other[:length]))


def _forms_of(values: Iterable[str], public: Container[str]) -> list[str]:
    """The spellings of `values` that must be hidden."""
    forms = {form for value in values if value.lower() not in _NO_SECRETS for form in _spellings(value)}
    return [form for form in forms if len(form) >= _SHORTEST and form not in public]


def secrets_in(text: str, values: Iterable[str], public: Container[str]) -> list[str]:
    """The spellings of `values` that `text` holds or begins to quote. It reads the text once for each."""
    return [form for form in _forms_of(values, public) if form[:_HEAD] in text]


def _spellings(value: str) -> tuple[str, ...]:
    """An edit collapses spaces, and an error message escapes what it quotes, perhaps the quotes too.

    The engine escapes a line break in a variable, but not in an argument.
    """
    if value.isprintable() and not ("\\" in value or "'" in value or " " in value):
        return (value,)
    unescaped = _ESCAPE.sub(lambda match: match[0].encode().decode("unicode_escape"), value)
    return value, " ".join(value.split()), repr(value)[1:-1], repr(f'"{value}')[2:-1], unescaped


def _quoted(form: str, text: str, start: int, at: int) -> int:
    """How many characters of `form` stand in `text` at `start`, given that the first `at` do."""
    while at < len(form) and text.startswith(form[at : at + _HEAD], start + at):
        at += _HEAD
    rest = _common_length(form[at : at + _HEAD], text[start + at : start + at + _HEAD])
    return min(len(form), at + rest)
