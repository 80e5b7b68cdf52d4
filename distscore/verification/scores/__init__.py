"""The scores, one to a module. A module's name, with hyphens for underscores, is the score's name in jobs."""

import importlib
import pkgutil
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distscore.verification.score import Score


def score_names() -> list[str]:
    """Without importing any, so that the command's help is quick."""
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


@cache
def score_classes() -> "dict[str, type[Score]]":
    from distscore.verification.score import Score

    classes = {}
    for name in score_names():
        module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        defined = [one for one in vars(module).values() if getattr(one, "__module__", None) == module.__name__]
        [classes[name]] = [one for one in defined if isinstance(one, type) and issubclass(one, Score)]
    return classes
