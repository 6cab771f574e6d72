"""An option that lists names of users, groups or the like."""

from typing import Annotated

from pydantic import AfterValidator

from jsvd.policy.options import Texts


def split_names(texts: list[str]) -> list[str]:
    """No such name holds a comma, so `"alice, bob"` is two, as in Grid Engine's own lists."""
    return [name for text in texts for name in map(str.strip, text.split(",")) if name]


NameList = Annotated[Texts, AfterValidator(split_names)]
