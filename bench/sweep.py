"""The rules and jobs of the sweep in bench/bounded.py, made from the declarations of fields and functions."""

from collections.abc import Iterator
from typing import NamedTuple

from jsvd.expression.functions import FUNCTIONS
from jsvd.job.fields import FIELDS
from tests.rig.daemon import job_bytes

HEAD = "[resources]\nk0 = 'int'\n[[rule]]\n"
TABLES = [name for name, field in FIELDS.items() if field.kind == "table"]
LISTS = [name for name, field in FIELDS.items() if field.kind == "list" and field.params]
_TAKE_COLLECTIONS = ("any", "list", "table", "texts")
_SMALL = {"time": "now", "window": "'Mon'", "size": "'1G'", "duration": "'1h'"}


class Case(NamedTuple):
    field: str  # the one that is large in the job
    rule: str


def large_job(name: str, count: int) -> bytes:
    """A job whose field `name` has `count` entries."""
    keys = [f"k{n}" for n in range(count)]
    if name == "env":
        return job_bytes({key: f"value-of-{key}" for key in keys})
    if name == "params":
        return job_bytes(**dict.fromkeys(keys[10:], "1"))  # every job has a few of its own
    if name == "args":
        return job_bytes(CMDARGS=count, **{f"CMDARG{n}": key for n, key in enumerate(keys)})
    entries = [f"{key}=1" for key in keys] if name in TABLES else keys
    return job_bytes(**{FIELDS[name].params[0]: ",".join(entries)})


def _argument(kind: str, field: str) -> str:
    """The largest value of this kind that a job can supply."""
    if kind in _TAKE_COLLECTIONS:
        return field
    return f"len({field})" if kind in ("amount", "number") else f"join({field})"


def function_cases(name: str) -> Iterator[Case]:
    """The function on a whole field, and on that or on each item once for each item. Not all pass lint."""
    takes = [kind for kind in FUNCTIONS[name].takes if "?" not in kind]
    for field in TABLES + LISTS if takes[0] in _TAKE_COLLECTIONS else ["args"]:
        whole = f"{name}({', '.join(_argument(kind, field) for kind in takes)})"
        yield Case(field, f'when = "{whole}"\naccept = true')
        if field in ("ac", "args"):
            yield Case(field, f'each = "{field}"\nwhen = "item and {whole}"\naccept = true')
    for text in ("item", "len(item)"):
        single = f"{name}({', '.join(_SMALL.get(kind, text) for kind in takes)})"
        yield Case("args", f'each = "args"\nwhen = "item and {single}"\naccept = true')


def reading_cases() -> Iterator[Case]:
    for field in TABLES + LISTS:
        tests = [f"item in {field}", f"{field} == {field} and item", f"[x for x in {field} if x == item]"]
        tests += [f"len(text({field}[item])) > 100"] if field in TABLES else [f"item in {field}[1:]"]
        yield from (Case(field, f'each = "{field}"\nwhen = "{test}"\naccept = true') for test in tests)


def action_cases() -> Iterator[Case]:
    """Not all pass lint."""
    for field in TABLES + LISTS:
        each = f'each = "{field}"\n'
        rules = [f'unset = "{field}"', f'reject = "{{{field}}}"']
        if field in TABLES:
            rules += [f'unset = "{field}.k*"', f'{each}unset = "{field}.{{item}}"']
            rules += [f'{each}set.{field}."{{item}}" = 2', f'{each}default.{field}."x{{item}}" = 2']
        else:
            rules += [f'set.{field} = ["a", "{{{field}}}"]', f'{each}set.{field} = ["{{item}}"]']
        if field in (*TABLES, "args"):
            rules += [f'{each}{action} = "{{item}}"' for action in ("note", "reject", "defer")]
            rules += [f'{each}note = "{{item}} {{{field}}}"']
        yield from (Case(field, rule) for rule in rules)
