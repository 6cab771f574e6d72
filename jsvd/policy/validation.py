"""Puts pydantic's validation errors into words for whoever wrote the TOML."""

import re
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel

from jsvd.job.text import suggest

_TYPES = {
    "string_type": "text in quotes",
    "bool_type": "true or false, without quotes",
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
    "list_type": "a list in [ ]",
    "dict_type": "a table",
    "model_type": "a table",
}


def describe_problem(model: type[BaseModel], problem: Any) -> str:
    kind, value = problem["type"], problem["input"]
    if kind == "extra_forbidden":
        name, keys = str(problem["loc"][-1]), _keys_at(model, problem["loc"][:-1])
        return f"unknown key {name}.{suggest(name, keys) or ' The keys here are ' + ', '.join(keys) + '.'}"
    if kind == "missing":
        return "this key is needed."
    if kind == "literal_error":
        choices = problem["ctx"]["expected"]
        return f"{value!r} is not one of {choices}.{suggest(str(value), re.findall('[a-z-]{3,}', choices))}"
    if kind in _TYPES:
        return f"expected {_TYPES[kind]}, not {value!r:.60}."
    text: str = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{text.rstrip('.')}." if text[-1] != "?" else text


def _keys_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    def models_in(annotation: Any) -> list[type[BaseModel]]:
        if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
            return [annotation]
        return [found for argument in get_args(annotation) for found in models_in(argument)]

    for part in location:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        if isinstance(part, str) and part in fields:
            model = next(iter(models_in(fields[part].annotation)), model)
    return [field.alias or name for name, field in model.model_fields.items()]
