"""Why a call in a worker brought no result. Each concerns that one call alone."""


class WorkerFailure(Exception):
    """A call brought no result."""


class Raised(WorkerFailure):
    """The function raised. The message is the exception's type and text."""


class OverLimit(WorkerFailure):
    """The call passed the limit on CPU time or on memory."""


class Crashed(WorkerFailure):
    """The call's worker died, and so did the next one that tried it."""


class Lost(Crashed):
    """The payload may be blameless: no worker would start or stay alive, or the call waited without end."""
