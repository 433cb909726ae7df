"""Processes that do not outlive run.sh, even when it alone is killed."""

import os
import signal
import threading
import time


def end_with_run() -> None:
    """Under run.sh, watch the parent process; an orphan would write into the next run's folder."""
    if "EMOSV_PLAN" not in os.environ:
        return
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
