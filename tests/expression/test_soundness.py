"""An expression that loads with no warning meets no value of the wrong kind, whatever the job."""

import collections
import random
import re
from datetime import datetime

import pytest

from jsvd.expression.budget import Budget, OverBudget
from jsvd.expression.compiler import translate
from jsvd.expression.dependencies import Dependencies
from jsvd.expression.errors import Mismatch
from jsvd.expression.functions import FUNCTIONS
from jsvd.expression.kinds import freeze
from jsvd.expression.namespace import Let, Namespace
from jsvd.expression.rows import MissingColumn
from jsvd.expression.template import template
from jsvd.job.fields import FIELDS
from jsvd.job.job import Job
from jsvd.job.resources import Resources
from jsvd.lookups.parse import parse_lookup
from tests.rig.policy import TUESDAY, draft_of

RESOURCES = Resources({"gpu": ("int", None), "big": ("bool", None)})
DATA = freeze(
    {
        "a": "8G", "b": "100G", "short": "30m", "n": 3, "word": "chem", "day": "2027-03-04 08:00",
        "sizes": ["1G", "500m", 7], "words": ["chem", "a*"], "mixed": [1, "x", "4h", [2], {"k": 1}],
        "mem": {"chem": "8G", "2024": "1T"}, "most": {"h_rt": "4h", "h_vmem": "8G", "gpu": 2},
        "rows": {"chem": {"slots": 4, "rt": "6:00:00"}, "x": {"slots": "many"}},
        "pairs": [[1, "4h"], [2, "1d"]],
    }
)  # fmt: skip
LOOKUPS = {
    "rows": parse_lookup(b"name,slots,rt\nchem,4,6:00:00\n2024,1.10,8G\nx,,true\n", "csv", "name"),
    "any": DATA,
}
TEXTS = ["project", "name", "env.X", "ac.app", "cwd", "l.arch", "'chem'", "'a*'", "''", "data.word", "'h_rt'"]
AMOUNTS = [
    *("l.h_rt", "l.h_vmem", "l.gpu", "l.big", "slots", "max_slots", "0", "2", "1.5", "INFINITY", "'1G'"),
    *("'30m'", "'6:00:00'", "'7'", "data.a", "data.b", "data.short", "data.n", "data.mem[project]"),
    *("(l.h_rt or 0)", "(l.h_vmem or 0)", "data.most[name]", "l[name]", "data.rows[project].slots"),
]
TIMES = ["now", "start_after", "data.day", "'2027-03-02 18:00'"]
LISTS = [
    "args",
    "queues",
    "env",
    "ac",
    "l",
    "[]",
    *(f"data.{k}" for k, v in DATA.items() if not isinstance(v, str | int)),
]
OPEN = ["lookup.rows", "lookup.rows[project].rt", "lookup.rows[project].slots", "lookup.any[name]"]
BY_KIND = {
    "text": TEXTS, "texts": TEXTS + LISTS, "amount": AMOUNTS, "like": AMOUNTS, "number": AMOUNTS,
    "size": AMOUNTS, "duration": AMOUNTS, "time": TIMES, "list": LISTS, "table": LISTS,
    "window": ["'Mon-Fri'", "env.X", "data.words"],
}  # fmt: skip
ANY = [*TEXTS, *AMOUNTS, *TIMES, *LISTS, *OPEN, "None", "true"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "<", ">=", "==", "!=", "in", "not in", "and", "or"]
FORMATS = ["", "", "", ":M", ":.1G", ":h", ":m", ":03d", ":,", ":.2f", ":%H:%M"]
WORDS = ["chem", "x", "2024", "8G", "4h", "30m", "2027-03-04", "h_rt", "h_vmem", "gpu", "mixed", "a", "Sat"]


def expression(rng, depth, names, kind="any"):
    if depth == 0 or rng.random() < 0.2:
        wanted = BY_KIND.get(kind, ANY)
        return rng.choice(rng.choices([wanted, ANY, sorted(FIELDS), names or wanted], [12, 1, 1, 4])[0])

    def inner(kind=kind, names=names):
        return expression(rng, depth - 1, names, kind)

    name = rng.choice(sorted(FUNCTIONS))
    takes = [k.rstrip("?") for k in FUNCTIONS[name].takes[:3] if "?" not in k or rng.random() < 0.6]
    operands, variable = rng.choice(["amount", "amount", "text", "list", "time", "any"]), f"x{depth}"
    forms = [
        lambda: f"{name}({', '.join(map(inner, takes))})",
        lambda: f"({inner(operands)} {rng.choice(OPERATORS)} {inner(rng.choice([operands, 'any']))})",
        lambda: f"({inner()} if {inner('any')} else {inner()})",
        lambda: f"({inner('amount')} < {inner('amount')} <= {inner('amount')})",
        lambda: f"({rng.choice(['-', 'not '])}{inner('amount')})",
        lambda: f"[{inner()}, {inner()}]",
        lambda: f"({inner('list')})[{inner('any')}{rng.choice(['', '', ':'])}]",
        lambda: f"({inner('any')}).{rng.choice(['hour', 'slots', 'chem'])}",
        lambda: f"[{inner(kind, [*names, variable])} for {variable} in {inner('list')} if {inner('any')}]",
    ]
    return rng.choices(forms, [8, 6, 1, 1, 1, 1, 2, 1, 2])[0]()


def job(rng):
    options = [
        *("-l h_rt=1:00:00", "-l h_vmem=1.5G", "-l gpu=0", "-l big,arch=8G", "-pe smp 2-", "-q a.q@n,b.q"),
        *("-a 202703050800", "-P {}", "-N {}", "-v X={}", "-ac app={}", "-t 1-9"),
    ]
    chosen = [o.format(rng.choice(WORDS[7:] if "-N" in o else WORDS)) for o in options if rng.random() < 0.6]
    draft = draft_of(" ".join([*chosen, "job.sh", *rng.sample(WORDS, rng.randrange(4))]), RESOURCES)
    draft.groups = ("chem",)
    return Job(draft)


class Context:
    """The part of a RuleContext that expressions use."""

    now = datetime.fromisoformat(TUESDAY).astimezone()
    timestamp = now.timestamp()
    lookup_value = LOOKUPS.get

    def __init__(self, job, let):
        self.budget = Budget()
        self.let_value = lambda name: let(job, self)


def outcomes(seed, count):
    rng = random.Random(seed)
    jobs = [job(rng) for _ in range(12)]
    for _ in range(count):
        namespace, errors = Namespace(RESOURCES, DATA, frozenset(LOOKUPS), has_item=True), []
        namespace.each, let = rng.choice(LISTS), expression(rng, 1, [])
        namespace.lets["a"] = Let(translate(let, namespace, errors), Dependencies())
        text = f"{{{expression(rng, rng.randint(1, 3), ['let.a', 'item'])}{rng.choice(FORMATS)}}}"
        code = template(text, namespace, errors, message=rng.random() < 0.5)
        if not all(error.warning for error in errors):
            continue
        run, let_of, each = map(
            namespace.function, (code, namespace.lets["a"].code, translate(namespace.each, namespace, []))
        )
        is_known = not errors and "lookup" not in text + let
        about = f"{text} with let.a = {let} and each = {namespace.each}"
        for one in jobs:
            context = Context(one, let_of)
            for item in each(one, context):
                context.item = item
                try:
                    run(one, context)
                    yield is_known, None, about
                except Exception as error:
                    yield is_known, error, about


@pytest.mark.parametrize("seed", range(3))
def test_no_expression_that_loads_cleanly_meets_a_wrong_kind(seed):
    counts = collections.Counter()
    for is_known, error, about in outcomes(seed, 1500):
        counts[is_known, type(error)] += 1
        # Text that spells no size, and a division by zero, are a matter of the value.
        allowed = (ValueError, ArithmeticError, OverBudget, *(() if is_known else (Mismatch, MissingColumn)))
        assert error is None or isinstance(error, allowed), f"{about}: {error!r}"
        assert not re.search("format code|format spec", str(error), re.IGNORECASE), about
    assert counts[True, type(None)] > 2000 and counts[False, Mismatch] > 500
