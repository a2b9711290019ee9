"""The one exception that means "the input is wrong" rather than "the program is"."""


class InputError(Exception):
    """A file, folder or option cannot be used. The message names the cause; commands print it and exit 2."""
