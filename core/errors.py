"""The one error that is the user's to mend."""


class InputError(Exception):
    """Input that cannot be used. The message is one line: what, why, and what to do next."""
