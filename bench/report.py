"""Prints each figure, with its goal if it has one. A missed goal fails nothing, since machines are noisy."""

missed: list[str] = []
_sections = [""]


def section(title: str) -> None:
    _sections.append(title)
    print(f"\n{title}", flush=True)


def figure(
    title: str, value: float, unit: str, *, at_most: float | None = None, at_least: float | None = None
) -> None:
    goal = ""
    if at_most is not None:
        goal = f"goal: at most {at_most:g}, {'met' if value <= at_most else 'MISSED'}"
    elif at_least is not None:
        goal = f"goal: at least {at_least:g}, {'met' if value >= at_least else 'MISSED'}"
    if goal.endswith("MISSED"):
        missed.append(f"{_sections[-1]}: {title}")
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"
    print(f"  {title:<66}{number:>9} {unit:<7}{goal}".rstrip(), flush=True)
