"""The two ways in which an installation fails."""


class InstallError(Exception):
    """The package's own fault, which another try would meet again."""


class OutageError(Exception):
    """Fails optional packages too, since the cache would keep their absence for a day."""
