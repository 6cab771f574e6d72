"""Whose fault it is decides the verdict, so the two kinds of fault are two errors."""


class BadRequest(ValueError):
    """The submitter wrote something that cannot be read. The job is rejected with this text."""


class BadEdit(ValueError):
    """A rule asked for a change that Grid Engine cannot take. The rule's `on_error` applies."""
