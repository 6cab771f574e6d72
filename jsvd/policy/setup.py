"""What a built-in rule is handed when the policy loads."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from jsvd.job.resources import Resources
from jsvd.job.text import suggest
from jsvd.policy.errors import Flaw
from jsvd.policy.expression import translate
from jsvd.policy.policy import Action, External
from jsvd.policy.rule import Rule
from jsvd.policy.schema import DaemonSettings
from jsvd.policy.scope import Code, Expression, Scope
from jsvd.policy.source import Model, Place

T = TypeVar("T")


class Abandoned(Exception):
    """A built-in cannot be built; its mistakes have been reported."""


class Setup:
    def __init__(self, place: Place, scope: Scope, options: Mapping[str, Any]) -> None:
        self._place, self._scope, self._options = place.within("with"), scope, options
        self.writes: set[str] = set()
        """The fields that the rule may change, and below, the queues that it names: for `doctor`."""
        self.queues: set[str] = set()
        self.repeatable = False
        """Set it if the rule counts nothing, and looks at neither the time nor a job's id, name, command,
        arguments or paths. The daemon may then answer a like job without running it."""

    @property
    def resources(self) -> Resources:
        return self._scope.resources

    @property
    def directory(self) -> Path:
        """The policy's folder, which relative paths start from."""
        return self._place.source.path.absolute().parent

    def options(self, model: type[Model]) -> Model:
        """The rule's `with` table, checked."""
        options = self._place.validate(model, self._options)
        if options is None:
            raise Abandoned
        return options

    def given(self, key: str) -> bool:
        """Whether `with` has this key, even with a mistake in it, for which `options` holds the default."""
        return key in self._options

    def shows_variable(self, name: str) -> bool:
        """Whether `visible_env` lets this variable's value be logged and stored."""
        try:
            settings = DaemonSettings.model_validate(self._place.source.document.get("daemon", {}))
        except ValueError:
            return False
        return settings.shows_variable(name)

    def need(self, *facts: str) -> None:
        """Declare what the rule reads besides the job: `groups`, `cluster`, `counters` or `env.NAME`."""
        self._scope.needs.update(facts)

    def need_lookup(self, key: str, name: str) -> None:
        """Declare that the option `key` names a lookup."""
        if name not in self._scope.lookups:
            self.mistake(key, f"there is no [lookup.{name}].{suggest(name, self._scope.lookups)}")
        self.need(f"lookup.{name}")

    def counter(self, factory: Callable[[], T]) -> Callable[[Rule], T]:
        """The way to the rule's counter, which is another one while the rule or the whole policy audits."""
        self.need("counters")
        if self._place.source.document.get("mode") == "audit":
            return lambda rule: rule._facts.counters.of(rule.name, "audit", factory)
        return lambda rule: rule._state(factory)

    def expression(self, key: str, text: str) -> Expression:
        """Compile the option `key`; call the result with the job and the rule."""
        return self._scope.function(checked(self._place.within(key), text, self._scope))

    def mistake(self, key: str | tuple[str | int, ...], message: str) -> None:
        """Report a mistake in an option, and go on to find more."""
        self._place.within(*((key,) if isinstance(key, str) else key)).report(message)

    def abandon(self, key: str, message: str) -> NoReturn:
        self.mistake(key, message)
        raise Abandoned


Builder = Callable[[Setup], Action | External]


def checked(place: Place, text: str, scope: Scope) -> Code:
    flaws: list[Flaw] = []
    code = translate(text, scope, flaws)
    place.report_flaws(flaws, text)
    return code
