"""What the daemon tells the person who started it, or gave it a command."""


class StartError(Exception):
    """The daemon cannot start. The text names the cause and the fix."""


class Refused(Exception):
    """A command that was not carried out. The text is for the person who gave it."""
