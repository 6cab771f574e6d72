"""`jsvd schema`, checked by a real validator."""

import json
import tomllib

import jsonschema
import pytest

from jsvd.policy.schema import Holds, PolicyFile
from tests.rig.common import ROOT
from tests.rig.daemon import jsvd
from tests.test_docs import PAGES, blocks

EXAMPLES = {str(path.relative_to(ROOT)): path.read_text() for path in sorted(ROOT.glob("examples/**/*.toml"))}
SHOWN = {
    f"{page.name}:{number}:{name}": text
    for page in PAGES
    for number, (language, name, text) in enumerate(blocks(page))
    if language == "toml"
}
POLICIES = {name: text for name, text in (EXAMPLES | SHOWN).items() if "[[case]]" not in text}


@pytest.fixture(scope="module")
def errors():
    schema = json.loads(jsvd("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    # An editor gives TOML's dates and times to the validator as text.
    return lambda text: list(validator.iter_errors(json.loads(json.dumps(tomllib.loads(text), default=str))))


def test_every_policy_in_the_docs_and_examples_passes(errors):
    assert len(POLICIES) > 20
    assert {name: found[0].message for name, text in POLICIES.items() if (found := errors(text))} == {}


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ('mode = "audit"', "mode", "mod"),
        ('mode = "audit"', "audit", "warn"),
        ("[daemon]\nworkers = 2", "workers", "worker"),
        ('[history]\nmax_age = "30d"', "max_age", "maxage"),
        ('[resources]\ngpu = "INT"', "INT", "integer"),
        ('[resources]\ngpu = { type = "int", shortcut = "g" }', "shortcut", "short"),
        ('[lookup.x]\ncommand = "cat x"\nformat = "json"', "format", "fromat"),
        ('[[rule]]\nreject = "x"\nmode = "warn"', "reject", "rejct"),
        ('[[rule]]\ninclude = "x"\nwhen = "true"', "when", "reject"),
        ('[[rule]]\nuse = "bind"', "bind", "bnid"),
        ('[[rule]]\nuse = "x.py:f"\nwith.anything = 1', "with", "wiht"),
        ('[[rule]]\nuse = "bind"\nwith.cores_per_slot = 1', "cores_per_slot", "core_per_slot"),
        ('[[rule]]\nuse = "pack"\nwith.queues = ["a", { name = "b", max_slots = 1 }]', "max_slots", "slots"),
        ('[[rule]]\nuse = "pack"\nwith.queues."a.q".max_slots = 1', "max_slots", "slots"),
        ('[[exception]]\nrules = "x"\nusers = ["a"]\nuntil = 2027-03-15\nreason = "x"', "until", "untill"),
    ],
)
def test_a_misspelling_fails(errors, text, right, wrong):
    assert not errors(text)
    assert errors(text.replace(right, wrong))


def test_every_table_but_the_sites_data_says_what_it_holds():
    tables = {key: field for key, field in PolicyFile.model_fields.items() if "dict" in str(field.annotation)}
    untold = [key for key, field in tables.items() if not any(type(one) is Holds for one in field.metadata)]
    assert untold == ["data"]
