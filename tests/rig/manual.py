"""Reads the manual's pages, so that tests can run what they show."""

import re


def sections(text):
    """The text under each heading of the second or third level."""
    return dict(part.partition("\n")[::2] for part in re.split(r"(?m)^###? ", text)[1:])


def fenced_blocks(text):
    """The language and the text of each."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text)


def console_commands(block):
    """Each command of a `console` block, with the lines of output that are shown for it."""
    parts = re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]
    return [(command, shown) for command, *shown in map(str.splitlines, parts)]


def assert_shows(output, shown):
    """The lines shown follow one another in the output. `...` stands for any lines, or any part of one."""
    lines = [
        ".*?" if line.strip() == "..." else "[^\n]*".join(map(re.escape, line.rstrip().split("..."))) + "\n"
        for line in shown
    ]
    output = "".join(line.rstrip() + "\n" for line in output.splitlines())
    assert re.search("(?sm)^" + "".join(lines), output), "\n".join([*shown, "is not in:", output])
