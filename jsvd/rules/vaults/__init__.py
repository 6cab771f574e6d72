"""`vaults`: request a consumable of each file server that a job reads from. No file is opened."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from jsvd.cluster.snapshot import Snapshot
from jsvd.expression.dependencies import Dependencies
from jsvd.job.job import Job
from jsvd.job.resources import NAME, STOCK
from jsvd.job.text import counted, show
from jsvd.job.values import engine_number
from jsvd.policy.context import RuleContext
from jsvd.policy.policy import Action
from jsvd.policy.setup import Setup
from jsvd.rules.vaults.options import VaultOptions, read_options
from jsvd.rules.vaults.paths import resolved, words_of

_MAX_VAULTS = 200
_SHOWN = 10  # the most files listed for a vault, and the most notes for a job
_SHOWN_LENGTH = 200
_LONGEST_ID = 255  # of any name in a path
_LETTERS = re.compile("[A-Za-z]+")
_ZEROS = re.compile("^0+(?=[^.])")
_NUMBERS = ("int", "double")

_Files = dict[str, bool]  # a path, and whether it may be shown


class _Vaults:
    """The rule's action. A *vault* is a file server, known by the part of a path after `prefix`."""

    def __init__(self, setup: Setup, options: VaultOptions) -> None:
        self.options = options
        self.variables = [(name, setup.shows_variable(name)) for name in options.inputs_from]
        self.resources = setup.resources
        shape = re.compile(".+".join(map(re.escape, options.resource.split("{vault}"))))
        self.declared = {name for name in setup.resources.types.keys() - STOCK.types if shape.fullmatch(name)}
        self.resource_of = lru_cache(1024)(self._resource_of)

    def __call__(self, job: Job, rule: RuleContext) -> None:
        inputs: dict[str, _Files] = {}
        skipped = []
        for vault, files in self._by_vault(job, rule.explaining).items():
            name, problem = self._find(vault, rule.cluster)
            if not problem:
                inputs.setdefault(name, {}).update(files)
            else:
                named = f"{name[:80]!r} " if any(files.values()) else "its resource "
                skipped.append(f"No request for {_listing(files, 1)}: {named}{problem}.")
        for text in skipped[:_SHOWN]:
            rule.note(text)
        if skipped[_SHOWN:]:
            rule.note(f"No request for {len(skipped) - _SHOWN} more vaults.")
        if len(inputs) > _MAX_VAULTS:
            problem = f"This job has inputs on {len(inputs)} file servers, and the limit is {_MAX_VAULTS}."
            rule.reject(f"{problem} Split it.")
        elif inputs:
            self._summarise(job, {name: self._request(job, rule, name, inputs[name]) for name in inputs})
        elif rule.explaining and not skipped:
            rule.explain(f"No input is on a vault under {self.options.prefix}.")

    def _by_vault(self, job: Job, show_all: bool) -> dict[str, _Files]:
        prefix, cwd = self.options.prefix, job.cwd or ""
        vaults: dict[str, _Files] = {}
        for paths, shown in words_of(job, self.variables):
            for path in resolved(paths, cwd):
                if path.startswith(prefix):
                    vault, _, rest = path[len(prefix) :].partition("/")
                    if rest:
                        if len(path) > 2 * _SHOWN_LENGTH:  # shorten it: a long cwd repeats in every path
                            path = f"{path[:_SHOWN_LENGTH]}{hash(path)}"
                        vaults.setdefault(vault[:_LONGEST_ID], {}).setdefault(path, shown or show_all)
        return vaults

    def _resource_of(self, vault: str) -> tuple[str, bool]:
        """The resource's name, and whether it is valid."""
        options = self.options
        if options.strip_letters:
            vault = _LETTERS.sub("", vault) or vault
        if options.strip_zeros:
            vault = _ZEROS.sub("", vault)
        if options.strip_decimal:
            vault = vault.partition(".")[0]
        name = options.resource.replace("{vault}", vault)
        return name, bool(vault and NAME.fullmatch(name))

    def _find(self, vault: str, cluster: Snapshot | None) -> tuple[str, str | None]:
        """The name of a vault's resource, and the reason if it cannot be requested."""
        name, valid = self.resource_of(vault)
        if not valid:
            return name, "is not a valid name for a vault's resource"
        if cluster is not None:
            if (resource := cluster.complexes.get(name)) is None:
                return name, "is not a resource of this cluster"
            if resource.type not in ("INT", "DOUBLE") or resource.requestable == "NO":
                return name, "is not a number that a job may request"
        elif self.declared and name not in self.declared:
            return name, "is not in the policy's [resources]"
        types = self.resources.types
        if name in STOCK.types or name in self.resources.shortcuts or types.get(name, "int") not in _NUMBERS:
            return name, "is a resource of another kind"
        return name, None

    def _request(self, job: Job, rule: RuleContext, name: str, files: _Files) -> float:
        """Returns the amount that the job now asks for."""
        options = self.options
        amount = min(options.max, options.base + options.per_file * len(files))
        shortcut = rule.cluster.complexes[name].shortcut if rule.cluster else name
        own = job.l.get(name)
        if own is None and shortcut != name and (own := job.l.get(shortcut)) is not None:
            name = shortcut  # a client JSV sees a request as it was typed
        if own is not None and (asked := _number(own)) >= amount:
            rule.explain(f"{name}={show(asked)} stays; {amount} would do for {_listing(files, _SHOWN)}")
            return asked
        job.l[name] = amount
        most = " (the most)" if amount == options.max else ""
        rule.explain(f"{name}={amount}{most} for {_listing(files, _SHOWN)}")
        return amount

    def _summarise(self, job: Job, amounts: dict[str, float]) -> None:
        if summary := self.options.summary:
            separator = summary.separator or self.options.separator
            job.ac[summary.context] = summary.template.format(
                defined=" && ".join([f"defined({name})" for name in amounts]),
                amounts=separator.join([f"{name}={show(amount)}" for name, amount in amounts.items()]),
            )


def build(setup: Setup) -> Action:
    options = read_options(setup)
    uses = Dependencies(
        reads={"command", "args", "stdin", "cwd", "l"}, writes={"l"}, cluster=True, needs_cluster=True
    )
    if options.inputs_from:
        uses.add(Dependencies(reads={"ac", "env"}, variables=set(options.inputs_from)))
    if options.summary:
        uses.add(Dependencies(reads={"ac"}, writes={"ac"}))
    setup.declare(uses)
    return _Vaults(setup, options)


def _number(request: float | str) -> float:
    """A request for a resource that the policy does not declare is text."""
    with suppress(ValueError):
        return engine_number(request) if isinstance(request, str) else request
    return 0


def _listing(files: _Files, most: int) -> str:
    """`3 files (/a, /b and 1 more)`"""
    paths = [path[:_SHOWN_LENGTH] for path in islice((path for path, shown in files.items() if shown), most)]
    more = f" and {len(files) - len(paths)} more" if len(files) > len(paths) else ""
    which = f"{', '.join(paths)}{more}" if paths else "named in a variable"
    return f"{counted(len(files), 'file')} ({which})"
