"""Background loops. An error in one round is logged, and the loop continues."""

import logging
import threading
import time
from collections.abc import Callable

from turnlane.core.errors import Unavailable

log = logging.getLogger(__name__)


def start_loop(name: str, step: Callable[[], object], seconds: float, delay: float = 0) -> None:
    """Call `step` after `delay`, and again `seconds` after each call has ended."""

    def loop() -> None:
        time.sleep(delay)
        failing = False
        while True:
            try:
                step()
                failing = False
            except Exception as error:
                if not failing:
                    trace = None if isinstance(error, Unavailable) else error
                    event = "A background loop failed" if trace else "PostgreSQL is not answering"
                    log.warning(event, exc_info=trace, extra={"loop": name})
                failing = True
            time.sleep(seconds)

    threading.Thread(target=loop, name=name, daemon=True).start()
