"""Whose fault it is decides the verdict, so each kind of fault has its own error."""


class JsvdError(Exception):
    """The base class of all errors that jsvd raises."""


class BadRequest(JsvdError, ValueError):
    """The submitter wrote something that cannot be read. The job is rejected with this text."""


class BadEdit(JsvdError, ValueError):
    """A rule asked for a change that Grid Engine cannot take. The rule's `on_error` applies."""


class Unavailable(JsvdError):
    """A fact that a rule needs could not be had: "could not ask", not "no". Submitters see the text."""
