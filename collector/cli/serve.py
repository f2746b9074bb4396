"""`collector serve`."""

from typing import Any

from collector.cli.flags import flags_from
from collector.settings.scoring import ServeSettings


@flags_from(ServeSettings)
def serve(**flags: Any) -> int:
    """Offer the verifier over HTTP, as NeMo Gym's POST /verify and /seed_session, with GET /health.

    Prints its address once it is listening, and runs until it is stopped.

    Example: collector serve --port 8100
    """
    settings = ServeSettings.parse(flags)

    import uvloop

    from collector.scoring import server

    return 128 + uvloop.run(server.serve(settings, lambda address: print(address, flush=True)))
