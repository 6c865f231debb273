"""The one error that is the user's to mend."""


class InputError(Exception):
    """Input that cannot be used. The message is one line: what, why, and what to do next."""


def check_format(what: str, found: int, supported: int) -> None:
    """Refuse stored data that a later release wrote."""
    if found > supported:
        raise InputError(
            f"{what} has format {found}, but this fiberscope reads up to {supported}: "
            "upgrade fiberscope"
        )
