"""Times as whole milliseconds since the epoch, which is how they are stored and queried."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
FOREVER = 2**62

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def moment_of(since_epoch_ms: int) -> datetime:
    return _EPOCH + since_epoch_ms * _MILLISECOND


def now_ms() -> int:
    return int(time.time() * 1000)
