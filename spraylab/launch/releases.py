"""Which releases of PyTorch a launch can use. It relies on private parts, which change."""

from importlib.metadata import PackageNotFoundError, version

from spraylab.base.errors import SpraylabError, reported_as

TESTED = "2.13"
INSTALL_HINT = 'install the `launch` extra: `pip install ".[launch]"` in the checkout'


def check_torch(allows_any: bool) -> list[str]:
    """Returns warnings. Raises SpraylabError. It does not import PyTorch, which takes seconds."""
    with reported_as(f"a launch needs PyTorch and ml-dtypes; {INSTALL_HINT}", PackageNotFoundError):
        found, _ = version("torch"), version("ml-dtypes")
    if found.startswith(f"{TESTED}."):
        return []
    problem = f"PyTorch is {found}, and a launch has been tested only with {TESTED}"
    if not allows_any:
        raise SpraylabError(
            f"{problem}; {INSTALL_HINT}, or try with --set traffic.0.any_torch=true"
        )
    return [problem]
