"""For each cue, messages that it must decide, and messages that look alike and that it must leave alone."""

from tests.verdicts.samples import access, faults, requests

SAMPLES = access.SAMPLES | faults.SAMPLES | requests.SAMPLES
