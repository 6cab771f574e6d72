"""What becomes of a job when a rule fails, and what its submitter is told."""

from jsvd.expression.budget import OverBudget
from jsvd.job.advice import TELL_ADMINISTRATOR
from jsvd.job.errors import BadEdit, BadRequest, JsvdError, Unavailable
from jsvd.job.verdicts import Mode
from jsvd.policy.decision import RuleResult
from jsvd.policy.errors import LastingFault, RuleFailure
from jsvd.policy.policy import CompiledRule
from jsvd.policy.rule import Rule


def result_of_failure(compiled: CompiledRule, mode: Mode, error: Exception) -> RuleResult:
    """The result of a rule that raised `error`. It replaces whatever the rule had recorded."""
    result = RuleResult(compiled.name, mode)
    if isinstance(error, BadRequest):  # whatever on_error says, or a malformed request would pass a limit
        result.outcome, result.rejections = "reject", (str(error),)
        return result
    is_public = isinstance(error, Unavailable | BadEdit | LastingFault)
    result.outcome = "error"
    result.error = str(error) if isinstance(error, JsvdError) else f"{type(error).__name__}: {error}"
    result.traceback = error.where if isinstance(error, RuleFailure) else ""
    # What a site's own code raised is for the administrator alone.
    cause = f"{str(error).rstrip('.')} (rule {result.rule})" if is_public else f"rule {result.rule} failed"
    # The submitter decides how large a job is, and must not be able to switch a rule off that way.
    is_unskippable = isinstance(error, OverBudget) and compiled.on_error == "skip" and _restricts(compiled)
    if compiled.on_error == "defer" or is_unskippable:
        result.deferrals = (f"The job could not be checked: {cause}. {_advice(error)}",)
    elif compiled.on_error == "reject":
        result.rejections = (f"The job could not be checked: {cause}. {TELL_ADMINISTRATOR}",)
    return result


def _restricts(compiled: CompiledRule) -> bool:
    """Whether the rule can refuse or change a job."""
    refuses = any(record is not Rule.note for record, _ in compiled.messages)
    return bool(refuses or compiled.action or compiled.removals or compiled.assignments)


def _advice(error: Exception) -> str:
    """Trying again helps only after an outage, or a worker's crash or timeout. Other faults come back."""
    if isinstance(error, Unavailable) and not isinstance(error, OverBudget):
        return "Please try again later."
    if isinstance(error, OSError | MemoryError) or (isinstance(error, RuleFailure) and not error.lasting):
        return "Please try again later, and tell your administrator if it persists."
    return TELL_ADMINISTRATOR
