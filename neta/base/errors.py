"""The one exception that stands for a mistake which its reader can mend."""


class Refused(Exception):
    """A request that cannot be met. The message names the cause and the cure, and is shown with no traceback."""
