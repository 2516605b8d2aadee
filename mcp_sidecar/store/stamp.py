"""The few fields that place a record on its chain. Reading only these is several times quicker than an `Event`."""

from datetime import datetime
from typing import Annotated

import msgspec


class Stamp(msgspec.Struct, gc=False):
    schema: int
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    server: str
    instance: str
    key_id: str | None = None
    seq: int = 0
    mac: str = ""


read_stamp = msgspec.json.Decoder(Stamp).decode
