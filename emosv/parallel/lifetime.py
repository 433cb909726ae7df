"""Processes that do not outlive their parent, even when it alone is killed."""

import os
import signal
import threading
import time


def end_with_parent(by: signal.Signals = signal.SIGKILL) -> None:
    """An orphan would keep the experiment locked, or write into the next run's folder."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), by)

    threading.Thread(target=watch, daemon=True).start()
