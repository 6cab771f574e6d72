"""The verdict depends on who caused a problem (submitter, rule or outside world), so each has an error."""


class JsvdError(Exception):
    """The base class of all errors that jsvd raises."""


class BadRequest(JsvdError, ValueError):
    """The submitter wrote something that cannot be read. The job is rejected with this text."""


class BadEdit(JsvdError, ValueError):
    """A rule asked for a change that Grid Engine cannot take. The rule's `on_error` applies."""


class Unavailable(JsvdError):
    """Data that a rule needs, such as a lookup, is missing or too old. Submitters see the text."""
