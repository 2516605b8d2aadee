"""The cause that an error's own message shows: a backend's HTTP status if it names one, else its wording."""

import re
from collections.abc import Iterable
from functools import cache
from http import HTTPStatus

from mcp_sidecar.verdicts import cues
from mcp_sidecar.verdicts.cues import access, faults, requests
from mcp_sidecar.verdicts.cues.cue import Cue
from mcp_sidecar.verdicts.echoes import Sent
from mcp_sidecar.verdicts.languages import in_english
from mcp_sidecar.verdicts.wording import ECHO, plain, without_advice

_BY_STATUS = {
    401: "unauthenticated",
    402: "forbidden",
    403: "forbidden",
    404: "not_found",
    407: "unauthenticated",
    408: "dependency_timeout",
    409: "conflict",
    410: "not_found",
    412: "conflict",
    423: "conflict",
    429: "rate_limited",
    451: "forbidden",
    504: "dependency_timeout",
    524: "dependency_timeout",
}
_FEW_FIELDS = 3
_MAX_CLAUSE = 200
_OTHER_PHRASES = {413: "payload too large", 422: "unprocessable", 500: "server error", 503: "service temporarily"}
_UNOFFICIAL_STATUSES = (*range(520, 528), 529, 530)
_KNOWN_STATUSES = frozenset([*HTTPStatus, *_UNOFFICIAL_STATUSES])

_NUMBER = re.compile(r"(?<![\w./#$-])[45]\d\d(?![\w/%-]|[.,:]\d| ?(?:ms|bytes|char|items|rows|results|tokens|[km]b))")
_NAMES_A_STATUS = re.compile(
    r"(?<!invalid )(?<!unknown )(?<!unsupported )(?<!exit )"
    r"\b(?:http(?:/[\d.]{1,3})?(?: error)?|status(?: ?code)?|response code)(?: of| was| is)?\W{0,5}$"
)
_MAY_BE_A_STATUS = re.compile(
    r"(?:^|\n|\b(?:(?<!exit )code|error|exception|failed(?: with)?|failure|returned(?: an?)?|responded(?: with)?"
    r"|answered|said|ended with|got|received|success|(?:get|post|put|patch|delete) (?:url|path|/\w{1,40})"
    r"|response|api|(?:error|failed|could not|unable to)\b[^\n]{0,60}[:(\[]))\W{0,4}$"
)
# ClickHouse and MongoDB number their own errors, and some of those numbers are statuses too.
_OWN_NUMBERING = re.compile(r"db::exception|code name")
# An API often will not say which of the two it is, and names the likelier first.
_OR_NO_ACCESS = re.compile(
    r"(not (?:be )?found|not exist)[,.]? (?:\S{1,80} ){0,3}?\(?or [^\n.]{0,80}(?:permission|access|authori[sz]ed)\w*"
)
_ABOUT_INPUT = re.compile(r"\b(?:invalid|not valid|malformed|argument|parameter|input)\b")
_FROM_A_VALIDATOR = re.compile(
    r"\d validation errors? for |^invalid type$|.path.: ?\[\]|cannot (?:unmarshal|deserialize)", re.M
)
_PYDANTIC_FIELD = re.compile(r"^(\w{1,64})[\w.]{0,200}\n  \S", re.MULTILINE)
_CALLS_A_VALUE_INVALID = re.compile(r"(?:error: )?invalid (?!argument|param|input|request|operation|file|path|session)")
_UNDEFINED_NAME = re.compile(r"\b(\w{1,60})'? is not defined(?! by)")
_NO_SUCH_PROGRAM = re.compile(r"\b(\w{1,60}): (?:command )?not found")
_PARSER_WORDS = re.compile(r"is not valid json|invalid character|end of json input")
_ONLY_A_KEY = re.compile(r"(?:^|: )(?:'\w{1,60}'|0)$")  # how Python prints a KeyError
_LOOKED_UP = re.compile(r"(?:^|KeyError: |: (?='))'?([^'\n]{1,100})'?$")
_SERVER_ERROR_PHRASE = re.compile(r"(?:Error: )?(?:Internal )?Server Error")  # as HTTP spells it
_INTERNAL_SERVER_ERROR = re.compile(r"[^\n]{4}\W{0,3}\binternal server error")

# What the tool was doing, as in `Failed to list rate limits: `. The cause follows.
_ACTION = re.compile(
    r"(?:error: )?(?:failed to|could not|unable to|error) (?:get|list|check|creat|updat|delet|search|add|remov|retriev)"
    r"(?![^\n:]{0,60}connection)[^\n:.(]{1,60}: "
)
_LOGIN_FAILED = re.compile(r"(?:(?:authentication|login) failed|(?:to|not) (?:authenticate|log ?in))[^\n:]{0,40}: ")
_SUBJECT_IS_MISSING = re.compile(r"^(?:error: )?(?:[^\s:.,]{1,60} ){1,4}(?:not found|does not exist)\b")
_MAY_BE_A_NAME = (access.RATE_LIMIT, access.POLICY, faults.TIMEOUT, faults.OUTAGE)
_SETTLED_AT_ONCE = (requests.MISSING, requests.CONFLICT, requests.SYNTAX, requests.REQUIREMENT, access.POLICY)

# Some APIs answer 400 or 403 to everything, and give the real cause in words.
_DESPITE_403 = (access.RATE_LIMIT, access.MISSING_SCOPE)
_DESPITE_400 = (
    requests.NAMED_ARGUMENT,
    *_DESPITE_403,
    access.CREDENTIALS,
    access.PERMISSION,
    requests.SYNTAX,
    requests.REQUIREMENT,
    requests.MISSING,
)
_VALIDATION = (requests.NAMED_ARGUMENT, requests.REQUIREMENT, requests.REFUSAL)
_CALLS_IT_INVALID = re.compile(r"validation|invalid|not supported|has no ")


class Cause:
    def __init__(self, reason: str, cue: Cue | None = None, status: int | None = None) -> None:
        self.reason = reason
        self.cue = cue
        self.status = status


def cause_in(message: str, sent: Sent) -> Cause | None:
    """`message` comes from `wording.message_of`. None where nothing shows the cause."""
    if sent.is_too_large:
        return None  # an echo cannot be ruled out
    message = in_english(message, sent)
    statement = without_advice(message)
    text = _OR_NO_ACCESS.sub(r"\1", plain(sent.without_identifiers(statement)))
    if status := _status_in(text, sent) or (statement != message and _status_in(plain(message), sent, is_advice=True)):
        return Cause(_reason_for(status, text, sent), status=status)
    cue = _in_context(_deciding_cue(text, sent), message, text, sent)
    return Cause(cue.reason, cue) if cue else None


def _deciding_cue(text: str, sent: Sent) -> Cue | None:
    """The most telling cue, unless it stands in a part of the message that does not give the cause."""
    action = _ACTION.match(text)
    start = action.end() if action else 0
    cue = first_cue(cues.CUES, text[start:], sent) or first_cue(cues.CUES, text[:start], sent)
    if cue is access.CREDENTIALS and (login := _LOGIN_FAILED.search(text)):
        rest = text[login.end() :]
        if (inner := first_cue(cues.CUES, rest, sent)) in (faults.TIMEOUT, faults.CONNECTION):
            return inner  # nobody refused the login, as nobody answered
    if cue in _MAY_BE_A_NAME and _finds(_SUBJECT_IS_MISSING, text, sent):
        return requests.MISSING  # as in `Maintenance window 7 not found`
    first_sentence, _, rest = text.partition(". ")
    if rest and cue is not None and (first := first_cue(cues.CUES, first_sentence, sent)) in _SETTLED_AT_ONCE:
        return first  # the rest is advice
    return cue


def _in_context(cue: Cue | None, message: str, text: str, sent: Sent) -> Cue | None:
    """Some words blame the caller only if they are about something that the caller sent."""
    if cue in (None, *cues.WEAK) and _finds(_INTERNAL_SERVER_ERROR, text, sent):
        return faults.BACKEND_FAULT  # alone, these words may be the server's own; after a prefix they are quoted
    if cue is None and _SERVER_ERROR_PHRASE.fullmatch(message) and not sent.has_text("server error"):
        return faults.BACKEND_FAULT
    if cue is faults.CONNECTION and (answer := text.partition(" api error: ")[2]):
        return first_cue(cues.CUES, answer, sent) or cue  # it did connect, as the backend answered
    if cue in (None, faults.EXCEPTION) and (key := _LOOKED_UP.search(message[-200:])) and key[1] in sent.values:
        return requests.MISSING  # the tool looked a value up, and passed on the exception as it was
    if cue is faults.DAMAGE and (program := _NO_SUCH_PROGRAM.search(text)) and sent.has_word(program[1]):
        return requests.MISSING  # the caller named the program, so the tool does not lack it
    if cue is faults.UNREADABLE_JSON and _is_about_an_argument(text, sent):
        return requests.SYNTAX
    if cue is requests.MISSING and _CALLS_A_VALUE_INVALID.match(text) and ":" in text:
        return requests.REFUSAL  # as in `Invalid timezone: no such zone`
    if cue is requests.REFUSAL and (undefined := _UNDEFINED_NAME.search(message)) and not sent.has_text(undefined[1]):
        return faults.RUNTIME_FAULT
    if cue in _VALIDATION and _FROM_A_VALIDATOR.search(text) and not _names_input(message, sent):
        # A validator that refuses no argument was checking something else, such as a backend's reply.
        return faults.BAD_RESPONSE if sent.declared_names else None
    if cue is None and _ONLY_A_KEY.search(message[-70:]):
        return faults.EXCEPTION
    if cue is None and _complains_of_an_argument(without_advice(message), sent):
        return requests.COMPLAINT
    return cue


def _complains_of_an_argument(statement: str, sent: Sent) -> bool:
    """A tool's own check can have any wording, but it says in the present tense what is wrong with an argument."""
    clause = statement.partition("\n")[0].rpartition(": ")[2][:_MAX_CLAUSE]
    return _finds(requests.COMPLAINT.pattern, plain(clause), sent) and sent.is_named_in(clause)


def first_cue(candidates: Iterable[Cue], text: str, sent: Sent) -> Cue | None:
    return next((cue for cue in candidates if _finds(cue.pattern, text, sent)), None)


def _finds(pattern: re.Pattern[str], text: str, sent: Sent) -> bool:
    return any(not sent.is_echo(text, *match.span()) for match in pattern.finditer(text))


def _is_about_an_argument(text: str, sent: Sent) -> bool:
    """JSON that does not parse is either an argument or something that the tool fetched."""
    has_json = any(value.lstrip().startswith(("{", "[")) for value in sent.values)
    return has_json or ECHO in text or bool(_ABOUT_INPUT.search(_PARSER_WORDS.sub("", text)))


def _names_input(message: str, sent: Sent) -> bool:
    if fields := _PYDANTIC_FIELD.findall(message):
        # A backend's reply often repeats an id, but a caller seldom gets many fields wrong at once.
        return {*fields} <= {*sent.all_names} or (len(fields) <= _FEW_FIELDS and sent.is_mentioned_in(message))
    if "argument" in message or "param" in message.lower():
        return True
    return sent.is_named_in(message)


def _status_in(text: str, sent: Sent, *, is_advice: bool = False) -> int | None:
    for match in _NUMBER.finditer(text):
        status = int(match[0])
        if status not in _KNOWN_STATUSES:
            continue
        start, end = match.span()
        before = text[max(start - 80, 0) : start]
        if (label := _NAMES_A_STATUS.search(before)) and (not is_advice or label[0].rstrip().endswith(":")):
            start -= len(label[0])
        elif is_advice:
            continue
        elif phrase := _phrase(status).match(text, end):
            end = phrase.end()
        elif not _MAY_BE_A_STATUS.search(before) or sent.has_word(match[0]) or _OWN_NUMBERING.search(text):
            continue
        if not sent.is_echo(text, start, end):
            return status
    return None


@cache
def _phrase(status: int) -> re.Pattern[str]:
    """The words that follow a status, as in `404 Not Found` or `404 Client Error`."""
    phrases = ["client error", "server error", "error", "status", "response", _OTHER_PHRASES.get(status, "error")]
    if status not in _UNOFFICIAL_STATUSES:
        phrases.append(plain(HTTPStatus(status).phrase))
    return re.compile(rf"\W{{1,4}}(?:{'|'.join(phrases)})\b")


def _reason_for(status: int, text: str, sent: Sent) -> str:
    cue = None
    if status in (402, 403, 503):
        cue = first_cue(_DESPITE_403, text, sent)
    elif status in (400, 422):
        cue = first_cue(_DESPITE_400, text, sent)
        if cue is requests.MISSING and _CALLS_IT_INVALID.search(text):
            cue = None
    if cue:
        return cue.reason
    return _BY_STATUS.get(status, "dependency_failed" if status >= 500 else "invalid_arguments")
