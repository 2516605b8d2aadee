"""The wording that shows an error's cause, from the most telling to the least.

Patterns are matched against `wording.plain` text: lower case, with `AccessDenied`, `ACCESS_DENIED` and `access-denied`
all spelled `access denied`, and contractions written out. Every repetition is bounded, so a search takes linear time.
Each cue has samples that must and must not match in tests/verdicts/samples/.
"""

from mcp_sidecar.verdicts.cues import access, faults, requests

CUES = (
    requests.NAMED_ARGUMENT,
    access.RATE_LIMIT,
    access.MISSING_SCOPE,
    access.CREDENTIALS,
    access.PERMISSION,
    faults.RUNTIME_FAULT,
    faults.TIMEOUT,
    faults.CONNECTION,
    access.POLICY,
    faults.OUTAGE,
    faults.BAD_RESPONSE,
    faults.DAMAGE,
    faults.UNREADABLE_JSON,
    requests.SYNTAX,
    requests.REQUIREMENT,
    requests.MISSING,
    requests.CONFLICT,
    requests.REFUSAL,
    faults.BACKEND_FAULT,
    faults.EXCEPTION,
    requests.RULE,
)
# These say less than an error code does.
WEAK = (
    requests.REFUSAL,
    faults.UNREADABLE_JSON,
    faults.BACKEND_FAULT,
    faults.EXCEPTION,
    requests.RULE,
    requests.COMPLAINT,
)
