"""The exception whose message is shown to users verbatim. Does not import Django."""


class UserError(Exception):
    """An error that the user can fix. Its message states the cause and the remedy.

    If the remedy is a command, `api_message` names the equivalent API call for API responses.
    """

    def __init__(self, message: str, *, api_message: str | None = None) -> None:
        super().__init__(message)
        self.api_message = api_message or message
