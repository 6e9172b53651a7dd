"""The one error that users are meant to see."""


class InputError(Exception):
    """Unusable input. The message names the file, the place, the cause and the cure, in one or two lines."""
