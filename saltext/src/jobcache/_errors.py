"""One exception for each way in which the C API fails."""


class Error(Exception):
    """The message names the cause and the cure. `status` is the command's exit status for it."""

    status: int


class InvalidError(Error, ValueError):
    """Wrong input or configuration."""

    status = 2


class UnknownJobError(Error, LookupError):
    """The store answered, and has no such job."""

    status = 4


class UnavailableError(Error):
    """The store did not answer; trying later may work."""

    status = 5


class FailedError(Error):
    """The store refused: a full disk, no permission, a newer format."""

    status = 5
