"""The generated pages say what the code declares."""

import re
import tomllib

import pytest
from pydantic import Field, TypeAdapter

from docs import reference
from jsvd.policy.json_schema import json_schema
from jsvd.policy.options import Options
from jsvd.policy.schema import ClusterSettings, DaemonSettings, HistorySettings, ScanSettings
from jsvd.rules import BUILTINS


@pytest.mark.parametrize("path", reference.PAGES, ids=lambda path: path.name)
def test_a_generated_page_is_not_stale(path):
    assert path.read_text() == reference.PAGES[path](), f"docs/{path.name} is stale: run `make reference`"


def test_every_key_of_the_json_schema_is_on_the_page():
    schema, page = json_schema(BUILTINS), reference.settings_page()
    keys = {key for model in [schema, *schema["$defs"].values()] for key in model.get("properties", ())}
    assert len(keys) > 80
    assert {key for key in keys if not re.search(rf"`\[*{key}[`\].]", page)} == set()


@pytest.mark.parametrize(
    ("table", "model"),
    {
        "daemon": DaemonSettings,
        "history": HistorySettings,
        "cluster": ClusterSettings,
        "scan": ScanSettings,
    }.items(),
)
def test_the_defaults_as_shown_can_be_pasted_and_change_nothing(table, model):
    section = reference.settings_page().split(f"## `[{table}]`")[1].split("\n## ")[0]
    lines = [f"{key} = {value}" for key, value in re.findall(r"(?m)^\| `(\w+)` \| `(.*?)` \|", section)]
    assert len(lines) >= 3
    assert TypeAdapter(model).validate_python(tomllib.loads("\n".join(lines))).model_dump(
        warnings=False
    ) == model().model_dump(warnings=False)


def test_a_key_with_no_description_is_refused():
    class Undescribed(Options):
        colour: str = Field(default="red")

    with pytest.raises(ValueError, match="colour needs"):
        reference._model_parts(Undescribed)


def test_subcommands_and_their_options_are_found():
    found = {command.name: command for command in reference.commands()}
    assert found["jsvd policy rollback"].usage == "jsvd policy rollback [OPTIONS] [REVISION]"
    assert "--until TIME" in dict(found["jsvd drain"].options)
    assert [one.preformatted for one in found["jsvd"].paragraphs] == [False, True]
