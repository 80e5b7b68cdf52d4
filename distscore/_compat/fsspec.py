"""How an fsspec file system is pickled."""

from typing import Any


def reduce_without_configuration(system: Any) -> tuple[Any, ...]:
    """Like `system.__reduce__()`, without the options that came from fsspec's configuration, such as secrets."""
    from fsspec.config import apply_config

    make, (kind, arguments, options) = system.__reduce__()
    configured = apply_config(kind, {})
    own_options = {key: value for key, value in options.items() if key not in configured}
    return make, (kind, arguments, own_options)
