"""What SciPy's distributions remember of how they were made."""

from typing import Any


def spell_distribution(distribution: Any) -> str:
    """Name a distribution as a user would write it."""
    if hasattr(distribution, "dist"):  # frozen with its parameters
        arguments = [str(value) for value in distribution.args]
        arguments += [f"{key}={value}" for key, value in distribution.kwds.items()]
        return f"{distribution.dist.name}({', '.join(arguments)})"
    name = str(getattr(distribution, "name", None) or distribution)
    if hasattr(distribution, "xk"):  # made by rv_discrete(values=...)
        return f"{name}({distribution.xk}, {distribution.pk})"
    return name
