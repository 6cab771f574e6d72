"""What the commands print: text for a terminal, JSON and HTML."""
