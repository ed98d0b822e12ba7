"""Errors of a results folder."""

from qecsweep_kernels.errors import InputError


class StoreError(OSError):
    """The folder cannot be written now. What it already holds is intact."""


class ServerError(StoreError):
    """Object storage has failed a call, and may take the next."""

    reason = ""


class DamagedFileError(InputError):
    """A stored file cannot be trusted. The message names it, and says how to go on without it."""

    def __init__(self, path: str, reason: object, loss: str) -> None:
        super().__init__(
            f"{path} is damaged: {str(reason).strip().rstrip('.')}. "
            f"To go on without it, move it out of the results folder or delete it; {loss}."
        )
