"""Every port of a policy that has one slip, made mechanically from the policy's text."""

import re
import tomllib
from collections.abc import Iterator
from typing import NamedTuple

_COMPARISON = {">": ">=", ">=": ">", "<": "<=", "<=": "<"}
_OTHER_NAME = {"slots": "max_slots", "max_slots": "slots", "h_rt": "s_rt", "h_vmem": "s_vmem", "min": "max"}
_OTHER_NAME |= {"max": "min", "ceil": "floor"}
_FIELD = r"\b(?:(?:l|soft|env|ac)\.\w+|project|queues|max_slots|slots|pe|priority|start_after|task_limit)\b"
# A kind of slip, the lines that can have it, what it replaces, and with what.
_REWRITES = [
    ("a wrong default", r"default\.", r"(?<=[\" ])\d+(?=[:GM\n])", lambda text: str(int(text) + 1)),
    ("a wrong default", r"set\.", r"(?<=[\"' -])\d+(?=[:GMm\n\")])", lambda text: str(int(text) * 2)),
    ("> for >=", r"when|let\.|set\.", r"(?<= )[<>]=?(?= )", _COMPARISON.get),
    ("g for G", r"when|let\.|set\.|default\.", r"(?<=\d)[MGT](?=['\"])", str.lower),
    ("a forgotten * slots", r"when|let\.|set\.|default\.", r" [*/] (?:max_slots|slots|l\.gpu)", lambda _: ""),
    ("set for default", r"default\.", r"^default", lambda _: "set"),
    ("a wrong name", r"when|let\.|set\.|default\.", r"(?<=['\"])[A-Za-z/][\w./]+(?=['\"])", lambda x: x[:-1]),
    ("a wrong name", r"(set|default)\.env", r"(?<=env\.)\w+", lambda text: text[:-1]),
    ("a wrong name", r"when|let\.|set\.|default\.", rf"\b({'|'.join(_OTHER_NAME)})\b", _OTHER_NAME.get),
    ("a missing branch", r"when", r" (?:and|or) [^\"()]+?(?= and | or |\")", lambda _: ""),
]


class Slip(NamedTuple):
    kind: str
    rule: str
    change: str
    text: str  # of the whole policy


def slips_of(text: str) -> Iterator[Slip]:
    """Some will not load, such as one that removes a `let` which is read below."""
    head, *blocks = re.split(r"(?m)^(?=\[\[rule\]\])", text.rstrip() + "\n\n")
    names = [rule["name"] for rule in tomllib.loads(text)["rule"]]
    for at, (name, block) in enumerate(zip(names, blocks, strict=True)):
        before, after = head + "".join(blocks[:at]), "".join(blocks[at + 1 :])
        yield Slip("a missing branch", name, "the rule is left out", before + after)
        for line in block.splitlines(keepends=True):
            for kind, lines, pattern, replace in _REWRITES:
                for match in re.finditer(pattern, line) if re.match(lines, line) else ():
                    wrong = line[: match.start()] + replace(match[0]) + line[match.end() :]
                    yield Slip(kind, name, wrong.strip(), before + block.replace(line, wrong) + after)
        # A rule moves below the next one that reads or writes what it writes. Above that, order is nothing.
        written = {
            field
            for line in re.findall(r"(?m)^(?:(?:set|default)\S*|unset.*)", block)
            for field in _fields(line)
        }
        later = next((n for n in range(at + 1, len(blocks)) if written & _fields(blocks[n])), None)
        if later:
            moved = "".join((*blocks[at + 1 : later + 1], block, *blocks[later + 1 :]))
            yield Slip("a wrong order", name, f"it comes after {names[later]}", before + moved)


def _fields(text: str) -> set[str]:
    return set(re.findall(_FIELD, re.sub(r"(?m)^(name|reject|defer|note|#).*", "", text)))
