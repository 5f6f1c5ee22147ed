"""The process's one session, which sees that no failed run-time check goes unreported."""

import atexit
import os
import sys

from . import _native
from ._errors import LaunchError

session = _native.Session()


def synchronize() -> None:
    """Waits for every GPU that safecuda has used, and raises `LaunchError` if a run-time check has failed."""
    session.synchronize()


@atexit.register
def _report_unraised_failures() -> None:
    try:
        synchronize()
    except LaunchError as failure:
        print(failure, file=sys.stderr)


# A forked child cannot use its parent's GPUs.
os.register_at_fork(after_in_child=lambda: atexit.unregister(_report_unraised_failures))
