"""The one exception that masklab raises on purpose."""


class MasklabError(Exception):
    """Bad input or a failure. The message names the cause and, where there is one, the cure.

    `details` holds supporting text of several lines, such as a compiler's output.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details
        if details and hasattr(self, "add_note"):
            self.add_note(details)
