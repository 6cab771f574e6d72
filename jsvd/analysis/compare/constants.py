"""Reads the words and numbers that the policies show: in policies, data, scripts and compiled programs.

Nothing here understands a language. A wrong guess only costs some jobs, and the search tries each word in
every role anyway: the guesses decide what is tried first.
"""

import contextlib
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from jsvd.job.values import Duration, Size
from jsvd.policy.policy import Policy, SiteCode

DATA, QUOTED, BARE = range(3)  # how sure it is that a word is a value
_FILE_LIMIT = 4 << 20
_DATA_LIMIT = 5000  # texts and numbers, of one table or lookup
_COMMENT = re.compile(r"(?:^|\s)#(?:[ !#].*|$)")
_STRING_IN_PROGRAM = re.compile(rb"(?<=\0)(?![._]|GLIBC|GCC|lib|/lib)[ -~]{2,200}(?=\n?\0)")
_POLICY_PATH = re.compile(r"\b(?:(?:default|set|with|l|soft|env|ac|job|rule)\.)+|\b(?:let|data|lookup)\.\w+")
_WORD = re.compile(r"(?<![\w\\])([$@%]\{?|['\"]?)((?:/(?=\w+/)|\*?)[A-Za-z_](?:[\w*]|[./-](?=\w))*)(['\"(]?)")
_LIST = re.compile(r"\bqw\b|=~|^\s*[\w|*./-]+\)|^\s*\w+=")  # lines whose words need no quotes
_PROSE = re.compile(r"^\s*(?:name|reject|defer|note)\s*=.*|\"[^\"]*\b[a-z]+ [a-z]+ [a-z]+\b[^\"]*[.!]\"")
_SIZE = re.compile(r"(?<![\w.])[0-9]{1,12}(?:\.[0-9]+)?[KMGTkmgt](?=i?B?\b)")
_TIME = re.compile(r"(?<![\w:])(?:[0-9]{1,6}:[0-9]{1,2}:[0-9]{1,2}|(?:[0-9]{1,6}[wdhms])+)(?![\w:])")
_PRODUCT = re.compile(r"(?<![\w.:$])-?[0-9][0-9_]{0,15}(?:\s*\*\s*[0-9]{1,12}){0,5}(?![\w:])")
_DECIMAL = re.compile(r"(?<![\w.])[0-9]{1,9}\.[0-9]{1,6}(?![\w.])")
_QUOTED_DIGITS = re.compile(r"['\"]([0-9][\w.-]{0,40})['\"]")  # such as the project '1234'
_DATE = re.compile(r"\b(20[0-9]{2})-?([01][0-9])-?([0-3][0-9])")
_CLOCK = re.compile(r"(?<![0-9:])([01]?[0-9]|2[0-3]):([0-5][0-9])(?![0-9:])")
_ROLES = {
    "user": re.compile(r"(?i)user|owner"),
    "group": re.compile(r"(?i)group"),
    "-P": re.compile(r"(?i:project)|\bP\b"),
    "pe": re.compile(r"\bpe\b|pe_name"),
    "-q": re.compile(r"(?i)queue|q_hard"),
    "command": re.compile(r"(?i)command\b|cmd"),
    "ac": re.compile(r"\bac\b"),
}
# The words of the languages and of the protocol.
_SYNTAX = re.compile(
    r"jsv_\w+|JSV|ALL|CMD\w+|USER|GROUP|CLIENT|CONTEXT|INFINITY|PARAM|RESULT|STATE|START(ED)?|BEGIN|QUIT|SEND"
    r"|ENV|ADD|MOD|DEL|ACCEPT|CORRECT|REJECT(_WAIT)?|[lq]_(hard|soft)|(pe|t|binding)_\w+|ac|tc|pe|cwd|\w"
    r"|if|el(s|se|if|sif)|fi|then|unless|for(each)?|while|do(ne)?|case|esac|in|is|not|and|or|eq|ne|[lg][te]|qw"
    r"|my|our|local|sub|use|def|return|true|false|True|False|None|defined|exists|keys|push|echo|rule|when|each"
)


class Constants:
    """Every collection keeps the order in which things were found, so that a seed always gives one run."""

    def __init__(self) -> None:
        self.words: dict[str, int] = {}  # with DATA, QUOTED or BARE
        self.roles: dict[str, dict[str, None]] = defaultdict(dict)  # the values on lines that name a role
        self.pairs: dict[tuple[str, str], bool] = {}  # a word and the value after it; is it of the context?
        self.counts: dict[int, None] = {}
        self.decimals: dict[float, None] = {}
        self.sizes: dict[int, None] = {}
        self.times: dict[int, None] = {}
        self.dates: dict[datetime, None] = {}
        self.clocks: dict[int, None] = {}  # seconds from midnight

    def ranked(self, least_sure: int) -> list[str]:
        return sorted(
            (one for one in self.words if self.words[one] <= least_sure), key=self.words.__getitem__
        )

    def read_policy(self, policy: Policy, lookups: Mapping[str, Any]) -> None:
        for table in (*policy.data.values(), *lookups.values()):
            for text in itertools.islice(_leaves(table), _DATA_LIMIT):
                self._read_numbers(text)
                if (word := _WORD.fullmatch(text)) and word[2] == text:
                    self.words[text] = DATA
        for text in dict.fromkeys((*map(_as_text, policy.files.values()), *site_texts(policy))):
            self._read(text)

    def _read(self, text: str) -> None:
        previous = ""
        for line in text.splitlines():
            line = _COMMENT.sub("", line[:2000])
            self._read_numbers(line)
            roles = [role for role, pattern in _ROLES.items() if pattern.search(line)]
            is_list = bool(_LIST.search(line))
            code = _POLICY_PATH.sub(" ", _PROSE.sub("", line))
            self._read_quoted_digits(code, roles)
            for before, word, after in _WORD.findall(code):
                if after == "(" or len(word) > 80 or _SYNTAX.fullmatch(word):
                    continue
                if before in ("", "'", '"'):  # not a variable
                    is_value = is_list or bool(before and after)
                    self.words[word] = min(self.words.get(word, BARE), QUOTED if is_value else BARE)
                    for role in roles if is_value else ():
                        self.roles[role][word] = None
                    if previous and (is_value or "ac" in roles):
                        self.pairs[previous, word] = self.pairs.get((previous, word), False) or "ac" in roles
                previous = word

    def _read_quoted_digits(self, code: str, roles: list[str]) -> None:
        """Each may be a name, or the value of the word before it."""
        for match in _QUOTED_DIGITS.finditer(code):
            word = match[1]
            if not any(pattern.match(word) for pattern in (_SIZE, _TIME, _DATE)):
                for role in roles:
                    self.roles[role][word] = None
                for _, name, _ in _WORD.findall(re.sub(r"\beq\b", "", code[: match.start()]))[-1:]:
                    self.pairs.setdefault((name, word), "ac" in roles)

    def _read_numbers(self, line: str) -> None:
        self.decimals |= dict.fromkeys(map(float, _DECIMAL.findall(line)))
        self.sizes |= {int(Size(text)): None for text in _SIZE.findall(line)}
        self.times |= {int(Duration(text)): None for text in _TIME.findall(line)}
        self.clocks |= {int(hour) * 3600 + int(minute) * 60: None for hour, minute in _CLOCK.findall(line)}
        for year, month, day in _DATE.findall(line):
            with contextlib.suppress(ValueError):
                self.dates[datetime(int(year), int(month), int(day))] = None
        for text in _PRODUCT.findall(_DATE.sub("", line)):
            factors = [int(factor.replace("_", "")) for factor in text.split("*")]
            self.counts |= dict.fromkeys((factors[0], math.prod(factors)))


def site_texts(policy: Policy) -> Iterator[str]:
    """The site's own code: Python files, JSVs, and the files among a JSV's arguments (`sh old.sh`)."""
    directory = policy.path.absolute().parent
    for code in dict.fromkeys(rule.action for rule in policy.rules if isinstance(rule.action, SiteCode)):
        named = [(code.directory or directory) / argument for argument in code.arguments]
        for path in [path for path in named if path.is_file()] + [code.path]:
            with contextlib.suppress(OSError), path.open("rb") as file:
                yield _as_text(file.read(_FILE_LIMIT))


def _as_text(data: bytes) -> str:
    """Of a compiled program, its strings, each in quotes on a line."""
    if b"\0" in data:
        return "\n".join(f'"{text.decode()}"' for text in _STRING_IN_PROGRAM.findall(data))
    return data.decode(errors="replace")


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield str(key)
            yield from _leaves(item)
    elif isinstance(value, tuple | list | set | frozenset):
        for item in value if isinstance(value, tuple | list) else sorted(value, key=str):
            yield from _leaves(item)
    else:
        yield str(value)
