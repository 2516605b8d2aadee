"""The quick tests of storage and evidence, on PostgreSQL."""

from tests.hub_quick.test_evidence import *  # noqa: F403
from tests.hub_quick.test_storage import *  # noqa: F403
