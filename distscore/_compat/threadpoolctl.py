"""threadpoolctl's rule that one thread at a time controls OpenBLAS."""

from threadpoolctl import OpenBLASController


def release_blas_control() -> None:
    """Let other threads set BLAS's thread count. threadpoolctl ignores them from when this thread sets it until then.

    This does nothing if another thread is in control.
    """
    OpenBLASController.clear_controlling_thread()
