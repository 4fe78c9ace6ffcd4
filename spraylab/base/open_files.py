"""The limit on open files, which is often lower than a large run needs."""

from contextlib import suppress


def allow_many_files() -> None:
    """Raise it as far as the system lets us. This needs a Unix."""
    import resource

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    # macOS says that there is no limit, and refuses that.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
