"""What a built-in rule is handed when the policy loads."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from jsvd.expression.compiler import translate
from jsvd.expression.dependencies import Dependencies
from jsvd.expression.errors import ExpressionError
from jsvd.expression.namespace import Code, Expression, Namespace
from jsvd.job.errors import JsvdError
from jsvd.job.resources import Resources
from jsvd.job.text import suggest
from jsvd.policy.policy import Action, SiteCode
from jsvd.policy.schema import ClusterSettings, UsageSettings
from jsvd.policy.secrets import Secrets
from jsvd.policy.source import Location, Model


class Abandoned(JsvdError):
    """A built-in cannot be built; its mistakes have been reported."""


class Setup:
    """A built-in's `build` function reads its options from this, and declares its dependencies to it."""

    def __init__(
        self,
        location: Location,
        namespace: Namespace,
        options: Mapping[str, Any],
        cluster: ClusterSettings,
        usage: UsageSettings,
    ) -> None:
        self._location, self._namespace, self._options = location.within("with"), namespace, options
        self.cluster = cluster
        """The policy's `[cluster]`."""
        self.usage = usage
        """The policy's `[usage]`, or the defaults."""

    @property
    def resources(self) -> Resources:
        return self._namespace.resources

    @property
    def directory(self) -> Path:
        """The directory of the rule's file, which relative paths start from."""
        return self._location.source.path.absolute().parent

    def options(self, model: type[Model]) -> Model:
        """The rule's `with` table, checked."""
        options = self._location.validate(model, self._options)
        if options is None:
            raise Abandoned
        return options

    def given(self, key: str) -> bool:
        """Whether `with` has this key, even with a mistake in it, for which `options` holds the default."""
        return key in self._options

    def shows_variable(self, name: str) -> bool:
        """Whether `visible_env` lets this variable's value be logged and stored."""
        return Secrets(self._namespace.visible_env).is_visible(name)

    def declare(self, dependencies: Dependencies, guards: bool = True) -> None:
        """Say all that the rule reads, writes and depends on, apart from its `expression`s.

        `guards` is false for a rule that only advises, since there is nothing to get round with qalter.
        """
        self._namespace.found.add(dependencies, Dependencies(built_in_reads=dependencies.reads))
        if guards:
            self._namespace.found.guards |= dependencies.reads | dependencies.writes

    def need_lookup(self, key: str, name: str) -> None:
        """Declare that the option `key` names a lookup."""
        if name not in self._namespace.lookups:
            self.report(key, f"there is no [lookup.{name}].{suggest(name, self._namespace.lookups)}")
        self.declare(Dependencies(lookups={name}))

    def expression(self, key: str, text: str) -> Expression:
        """Compile the option `key`; call the result with the job and the rule."""
        return self._namespace.function(compile_expression(self._location.within(key), text, self._namespace))

    def report(self, key: str | tuple[str | int, ...], message: str) -> None:
        """Report a mistake in an option, and go on to find more."""
        self._location.within(*((key,) if isinstance(key, str) else key)).report(message)

    def warn(self, key: str | tuple[str | int, ...], message: str) -> None:
        """Point out an option that is probably wrong. The policy still loads."""
        self._location.within(*((key,) if isinstance(key, str) else key)).warn(message)

    def abandon(self, key: str, message: str) -> NoReturn:
        self.report(key, message)
        raise Abandoned


Builder = Callable[[Setup], Action | SiteCode]


def compile_expression(location: Location, text: str, namespace: Namespace) -> Code:
    """Translate `text`, and report its errors at `location`."""
    errors: list[ExpressionError] = []
    code = translate(text, namespace, errors)
    location.report_errors(errors, text, is_template=False)
    return code
