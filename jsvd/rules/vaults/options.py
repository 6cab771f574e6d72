"""The options of `vaults`, and the checks on them."""

import re
from string import Formatter
from typing import Annotated

from pydantic import AfterValidator, Field

from jsvd.job.resources import NAME
from jsvd.policy.options import NameList, Options
from jsvd.policy.setup import Setup
from jsvd.rules.vaults.paths import normalized

_VARIABLE = re.compile(r"[^\s,=]+")


def _prefix(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError(f"{text!r} should begin with /, as /star/data does")
    return normalized(text).rstrip("/") + "/" * text.endswith("/")


def _placeholders(template: str, *known: str) -> None:
    wanted = " or ".join(f"{{{name}}}" for name in known)
    try:
        used = [part[1:] for part in Formatter().parse(template) if part[1] is not None]
    except ValueError:
        raise ValueError(f"a brace is not paired: write {wanted}") from None
    if not used or any(name not in known or spec or conversion for name, spec, conversion in used):
        raise ValueError(f"{template!r} should hold {wanted}, and nothing else in braces")


def _resource(template: str) -> str:
    _placeholders(template, "vault")
    if not NAME.fullmatch(template.format(vault="a")):
        raise ValueError(f"{template!r} gives no valid name: use letters, digits and _, as in dv{{vault}}io")
    return template


def _no_comma(text: str) -> str:
    if "," in text or not text.isprintable():
        raise ValueError("a context value cannot hold a comma or a line break: use ; or a space")
    return text


def _summary(template: str) -> str:
    _placeholders(template, "defined", "amounts")
    return _no_comma(template)


def _variable(name: str) -> str:
    if not _VARIABLE.fullmatch(name):
        raise ValueError(f"{name!r} is not the name of a variable")
    return name


_Separator = Annotated[str, Field(min_length=1), AfterValidator(_no_comma)]


class _Summary(Options):
    context: Annotated[str, AfterValidator(_variable)] = Field(
        description="The name of the context variable."
    )
    template: Annotated[str, AfterValidator(_summary)] = Field(
        description="Its text, with `{defined}` or `{amounts}` in it."
    )
    separator: _Separator | None = Field(default=None, description="Overrides the rule's `separator`.")


class VaultOptions(Options):
    prefix: Annotated[str, AfterValidator(_prefix)] = Field(
        description="A vault's id is the part of the path between this prefix and the next `/`. With "
        "`/star/data`, `/star/data07/mu/a.root` is on `07`; with `/mnt/`, `/mnt/nas1/a` is on"
        " `nas1`."
    )
    resource: Annotated[str, AfterValidator(_resource)] = Field(
        description="The resource's name, with `{vault}` in it. Give it a fixed part that no other "
        "resource has."
    )
    base: int = Field(
        default=0,
        ge=0,
        description="The amount to request is `base`, plus `per_file` for each file. If the user "
        "requested more, that request is kept.",
    )
    per_file: int = Field(default=2, ge=0, description="The amount for each file.")
    max: int = Field(default=50, ge=1, le=2**31 - 1, description="The most to request of one vault.")
    strip_letters: bool = Field(
        default=False, description="Remove the letters from a vault's id, unless it is all letters."
    )
    strip_zeros: bool = Field(default=False, description="Then remove its leading zeros; `0` stays.")
    strip_decimal: bool = Field(
        default=False, description="Then remove its first `.` and everything after it."
    )
    inputs_from: NameList = Field(
        default=[],
        description="The name of a context (`-ac`) or environment variable that lists more input files, "
        "or a list of such names.",
    )
    summary: _Summary | None = Field(
        default=None, description="Also put the whole request in a context variable."
    )
    separator: _Separator = Field(default=";", description="What stands between the amounts in the summary.")


def read_options(setup: Setup) -> VaultOptions:
    options = setup.options(VaultOptions)
    if options.base > options.max:
        setup.report("base", f"base ({options.base}) is above max ({options.max}).")
    if not options.base + options.per_file:
        setup.report("per_file", "with base and per_file both 0, nothing would be requested.")
    for name in options.inputs_from:
        if not _VARIABLE.fullmatch(name) or name.startswith(("$", "env.", "ac.")):
            setup.report("inputs_from", f"{name!r} should be a variable's bare name, such as INPUTS.")
    return options
