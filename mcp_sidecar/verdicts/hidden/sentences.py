"""Whether a result in prose is an error, or text that mentions one."""

import re
from functools import cache

from mcp_sidecar.verdicts.causes import cause_in, first_cue
from mcp_sidecar.verdicts.cues import access, faults
from mcp_sidecar.verdicts.echoes import Sent, occurrences
from mcp_sidecar.verdicts.hidden.tool_kinds import ToolKind, kind_of
from mcp_sidecar.verdicts.languages import in_english
from mcp_sidecar.verdicts.records import Asked
from mcp_sidecar.verdicts.wording import message_of, plain

_MAX_STATEMENT = 1000
_MAX_REMARK = 300
_MAX_CLAUSE = 160
_MAX_LINES = 40

_DECORATION = re.compile(
    r"(?:#{1,4} (?=\W{0,4}Error(?:\W{0,3}\n| (?!Handl|Track|Report|Logg)\w{2,20}ing\b)|\u274c))?[^\w\"'`#\[{<|>\-]{0,8}"
)
_LOG_LINE = re.compile(
    r"^\W{0,2}(?:\d{4}-\d\d-\d\d[T ]\d\d|\d\d:\d\d:\d\d|(?:INFO|WARN|WARNING|DEBUG)\b"
    r"|[EWI]\d{4} \d\d:|(?:level|time|ts)=|ERROR [a-z][^\n]{0,200}\n)",
    re.MULTILINE,
)
_LOGGED_ERROR = re.compile(r"^(?:ERROR\b|\[(?:error|ERROR)\])", re.MULTILINE)
_NAMED_ERROR = re.compile(r"(\S{1,300}): (?=Error\b)|#{1,3} (\S{1,300})\n\n?(?=Error \w{2,20}ing\b.{0,80}:)")
_SETTING = re.compile(r": \w{1,20}")  # as in `Read-only mode: off`
# A ticket or an error tracker's entry may have any title, and goes on with fields such as these.
_FIELD_OF_A_RECORD = re.compile(
    r"^\W{0,4}(?:(?:status|state)\W{1,4}(?:open|closed|(?:un)?resolved|new|done|to ?do|in progress)\b"
    r"|(?:author|assignee|reporter|priority|labels|created|updated|(?:first|last) seen|occurrences|events"
    r"|comments)\W{0,2}:)",
    re.IGNORECASE | re.MULTILINE,
)
_MEASURE = re.compile(r"[A-Za-z ]{1,40}error: -?\d{1,9}[.e]-?\d[\d.e%-]{0,30}$", re.IGNORECASE)
_COUNT = re.compile(r"(?:invalid|missing|unauthori[sz]ed|unknown) \w{1,20}s(?:: \d{1,9}$| (?:per|by) )", re.IGNORECASE)
_DEFINITION = re.compile(
    r"(?:[\w'()]{1,30} ){1,5}(?<!it )(?:is|was) an? (?!dir|folder|req|read|inv|res)[^\n:]{9,200}\."
)
_COLUMN_NAMED_ERROR = re.compile(r"errors?\n")
_PART_OF_A_LIST = re.compile(r"only (?:the )?(?:first |last |top )?\d", re.IGNORECASE)
_CARRIED_ON = re.compile(r"created|skipp|using|reus|success|updated|nothing to do", re.IGNORECASE)
# Here the words of a failure only qualify a noun, as in `Connection refused errors rose`.
_TOPIC = re.compile(r"(?:\w{1,20} ){1,2}(?:denied|refused|exceeded|found|out) (?:errors|alerts|events|page)\b", re.I)
_BEFORE_ERROR = re.compile(r"(?:(?:Result|Response): ?\n?|\[[a-z_-]{1,60}\] )(?=Error\b)")
_END_OF_CLAUSE = re.compile(r"[:.,]\s|\n|\s[-\u2013\u2014(]")
_STATES_A_RULE = re.compile(r"(?<![Yy]ou) must (?!be (?:provided|specified)|not be empty)")
_SAYS_WHAT_IT_NEEDS = re.compile(r"\b(?:should be|(?:has|have|needs?) to be|is empty)\b|^(?:Expected|Empty) ")
_ENDS_IN_SUCCESS = re.compile(r"(?:[\"']|were) (?:created|updated|deleted|added|removed|saved|purged)\.?$")
_PROGRAM = re.compile(r"([a-z][a-z0-9]{1,20}): ")
_COMMAND_STOPPED = re.compile(r"(?:Error: )?(?:Security (?:violation|error)|(?:Command|Execution) (?!completed|exit))")
_EXPLANATION = re.compile(r"[^.\n]{0,80}(?<!his)(?<!ich)(?<!lly) (?:means|is what|explained)\b")
_BODY_OF_A_DOCUMENT = re.compile(r"={3}|\s{0,2}(?:Steps to reproduce|diff --git)")
_NAMES_A_CONTAINER = re.compile(
    r"does(?: not|n't) exist|^(?:index|collection|table|file|directory|path|database)", re.I
)
TELLS_OF_SUCCESS = re.compile(
    r"\b(?:success\w{0,5}|created|updated|deleted|added|removed|saved|sent|set|enabled|fixed|resolved|completed|done"
    r"|started|stored|wrote|written|inserted|posted|found \d|(?:no|0) (?:\w{1,20} )?(?:errors|issues|problems))\b",
    re.IGNORECASE,
)
TELLS_OF_SHUTTING = re.compile(r"\b(?:closed|blocked|banned|disabled|locked|revoked|restricted|terminated)\b")
# Where one of these is all that a short result has to say, the call did not work.
_PLAIN_REFUSALS = (
    access.MISSING_SCOPE,
    access.CREDENTIALS,
    access.PERMISSION,
    faults.CONNECTION,
    access.POLICY,
    faults.OUTAGE,
    faults.RUNTIME_FAULT,
)

_WORD = r"(?:(?!(?:no|last|latest|recent|top|first|most|total|found|the|common|known|\d+)\b)\w[\w.-]{0,29} )"
_WORK = r"(?:job|build|tests?|pipeline|run|workflow|task|step|checks?|deploy|deployment)"
# The tool tells what it could not do.
_TELLING = (
    rf"{_WORD}{{0,2}}error (?:(?!(?:handl|track|report|logg|monitor)ing\b(?! request| tool))\w{{2,20}}ing"
    r"|while|during|when|from|in|with(?! (?:the )?most)|occurred)\b[^\n]{0,600}(?:[:.]|\n\n|\([45]\d\d\))"
    r"|(?:exception|problem) (?:occurred|while|during|in|(?!handling|solving)\w{2,20}ing)\b[^\n]{0,200}:"
    r"|(?:an?|there was an?) (?:\w{1,20} ){0,2}(?:error|exception|problem) (?:(?:has )?occurred|while|\w{2,20}ing)"
    r"|(?:sorry, )?(?:i )?(?:failed to|unable to|could not|couldn['\u2019]t|cannot|can['\u2019]t) (?!tell|say)\w"
    r"|something went wrong"
)
_LABEL = (
    rf"{_WORD}{{0,3}}\w{{0,30}}(?:error|exception)(?: ?[(\[][^\n]{{1,40}}[)\]]| -?\d{{1,6}})?\**(?::|!| - |\n)"
    r"|(?:\w{1,30}\.){1,4}\w{0,30}(?:error|exception)[:)]|<\w{1,20}>\s{0,9}<error>"
    r"|#{1,4} (?:api|validation|authentication|connection|input) (?:error|failed)\n"
    r"|fatal: |fail(?:ed|ure): |(?:security|policy) violation:|\[(?:[\w ]{1,40} )?error\]"
    r"|tool \S{1,200} (?:execution )?failed:|<e(?:rror)?>"
    r"|traceback \(most recent call last\):"
    r"|(?:unknown error|error occurred|(?:operation|request|(?:tool )?execution) failed)\.?$"
)
_ACTION_FAILED = rf"(?:#{{1,4}} )?(?![^\n]{{0,60}}\b{_WORK} )({_WORD}{{1,4}})(?:failed|error)(?::|\.?$|\n)"
# These need a cause in them too.
_STATEMENT = (
    r"\[?(?:invalid|unsupported|unknown|missing|unauthori[sz]ed|forbidden|not[ _](?:found|authori[sz]ed|authenticated)"
    r"|(?:access|permission)[ _]denied|denied|rate limit(?:ed| exceeded| reached)|too many requests|bad request|no such"
    r"|quota exceeded|only|you (?:do not|don't|must|are not)|please (?:provide|specify) (?:an?|the|either|at least)"
    r"|timeout (?:after|while)"
    r"|you (?:have (?:exceeded|reached)|need to)|too many|bad input|syntax error|there is no \w{1,30} with"
    r"|errno \d{1,3}|(?-i:ERR|E(?:NOENT|ACCES|PERM|EXIST|ISDIR|NOTDIR))|at least one|unexpected (?:status|response))\b"
    rf"|{_WORD}{{0,3}}(?:(?:client|server|http|api) error|returned|responded(?: with)?|response)(?: status)?(?: code)?"
    r"\W{1,3}[45]\d\d\b(?! [a-z]{1,20}s\b)"
    r"|(?:api )?(?:rate|usage) limit (?:exceeded|reached)|https?connectionpool\("
    r"|no (?!description|title|comment|reason)(?:\w{1,20} ){1,3}(?:provided|specified)"
    r"|(?:query|request|command|operation) (?:rejected|blocked|denied)|\w{1,20} operations are (?:disabled|not)"
    r"|(?:oops|error (?:invalid|\w{2,20}ing))\b(?=[^\n]{1,300}$)|invalid_|not allowed|nothing to update"
    r"|no \w{1,20} to update|did(?: not|n't) find"
    r"|(?:authentication|authorization|login) (?:is )?required|(?:request )?timeout\.?$|is (?:invalid|required)\b"
    r"|(?:\S{1,200}:? ){1,2}(?:no such file|permission denied$|syntax error$)"
    r"|(?-i:[a-z]{2,20}): (?:invalid|cannot|unrecognized) |near \S{1,200}: syntax error"
    r"|(?:the )?(?:\w{1,20} )?(?:request|call|get|post|put|patch|delete)(?: \S{1,200}){0,4} (?:failed"
    r"|returned [45]\d\d$)"
    r"|got (?:http |status )?[45]\d\d:|(?:internal server error|not allowed: [^\n]{1,80})$"
    r"|(?:\w{1,20} ){1,3}was (?:unsuccessful|throttled)"
    r"|(?:\w{1,20} ){1,3}(?:could not be|was not) \w{2,20}ed:|(?:\w{1,20} ){0,2}rate limit (?:has been |was )exceeded"
    r"|(?:unrecogni[sz]ed|incorrect|malformed|illegal|refusing to|timed out)\b|timeout: [a-z]"
    r"|<html>\s{0,9}<head>\s{0,9}<title>50[234] "
    r"|(?:http(?:/[\d.]{1,3})? |(?:api )?(?:response \()?status(?:[ _]code)?: ?)[45]\d\d\b|[45]\d\d:? [a-z]{3}"
    rf"|(?![^\n]{{0,60}}\b{_WORK}\b[^\n:]{{0,40}} failed)"
    rf"{_WORD}{{1,4}}(?:failed(?::|, status| with| for| because|\.| \(| -|\n)|timed out)"
    r"|(?:the (?:request|query|operation|call|command|api|server)|encountered|got|received) (?:\w{1,20} ){0,4}"
    r"(?:error|failed|timed out)\b"
    r"|(?:\S{1,200}(?<![:.]) ){1,8}?(?:not found|(?:does not|doesn't) exist|could not be found|(?:is|are) required"
    r"|not (?:allowed|permitted|supported)|is (?:invalid|out of range|not (?:a )?valid)|cannot be empty"
    r"|must (?:be|not|have|include|contain)|should be between|is required"
    r"|isn't (?:supported|allowed|valid)|is too (?:long|short|large)|already exists)\b"
    r"|no (?!(?:data|result|match|content|output|information|history|text|\w{1,30}s)\b)\w{1,30}"
    r"(?: (?!\w{0,30}[^s\W]s\b|data)\w{1,30})?? (?:(?:found )?(?:with|matching|named)|found for id)\b"
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


def tells_what_failed(text: str) -> bool:
    return _compiled(_TELLING).match(text) is not None


def opens_as_error(text: str) -> bool:
    text = _undecorated(text)
    return tells_what_failed(text) or _compiled(_LABEL).match(text) is not None


def _undecorated(text: str) -> str:
    """Without a leading emoji, bold markup or the marks of a heading that only says `Error`."""
    decoration = _DECORATION.match(text)
    return text[decoration.end() if decoration else 0 :].replace("**", "", 2)


def _without_subject(text: str, sent: Sent) -> str:
    """A tool that takes several files or ids names each before its error, as in `a.txt: Error - ...`."""
    if heading := _BEFORE_ERROR.match(text):
        return text[heading.end() :]
    named = _NAMED_ERROR.match(text)
    return text[named.end() :] if named and sent.values == [named[1] or named[2]] else text


def _says_that_it_failed(text: str, kind: ToolKind) -> bool:
    """As in `Search failed:` from a tool named `search`. What failed is the tool's own action, and not a job."""
    failed = _compiled(_ACTION_FAILED).match(text)
    return failed is not None and not (kind.checks or kind.reports_on_work) and kind.is_named_by(failed[1])


def is_error_sentence(text: str, asked: Asked) -> bool:
    is_crossed_out = "\u274c" in text[:6]
    sent = Sent(asked)
    kind = kind_of(asked.tool)
    text = _undecorated(in_english(_without_subject(text, sent), sent))
    is_labelled = opens_as_error(text) or _says_that_it_failed(text, kind)
    if not is_labelled and len(text) > _MAX_STATEMENT:
        return False
    is_statement = not is_labelled and (is_crossed_out or _compiled(_STATEMENT).match(text) is not None)
    if not (is_labelled or is_statement) and ("\n" in text or len(text) > _MAX_REMARK or not text[:1].isalpha()):
        return False
    if text.count("\n") > _MAX_LINES or _is_content(text):
        return False

    first_line = text.partition("\n")[0][:_MAX_STATEMENT].strip()
    if len(first_line) > len("Error:") and sent.has_text(first_line):
        return False
    is_about_request = sent.is_named_in(first_line) or (kind.returns_output and _is_about_the_command(first_line, sent))
    is_brief = ". " not in text and not kind.returns_output
    is_one_error = is_labelled and "\n" not in text and (is_brief or _has_status(text, sent))
    may_be_stored = kind.returns_value or (kind.returns_content and not is_one_error)
    if kind.returns_errors and "\n" in text and not tells_what_failed(text) and not _has_status(text, sent):
        return False
    if may_be_stored and not is_about_request:
        return tells_what_failed(text) and (kind.returns_value or "error" in first_line[:30].lower())
    if is_labelled:
        return True
    if is_statement:
        return _states_a_failure(text, sent, kind, is_about_request)
    clause = _END_OF_CLAUSE.split(first_line, 1)[0]
    if _SETTING.fullmatch(first_line, len(clause)):
        return False
    is_its_answer = kind.checks or kind.reports_on_work or (kind.shuts and TELLS_OF_SHUTTING.search(clause))
    if is_its_answer or len(clause) > _MAX_CLAUSE or TELLS_OF_SUCCESS.search(clause):
        return False
    if clause.lower().startswith("no "):
        return False
    if first_cue(_PLAIN_REFUSALS, plain(clause), sent):
        return True
    return _SAYS_WHAT_IT_NEEDS.search(clause) is not None and any(occurrences(name, clause) for name in sent.all_names)


def _is_about_the_command(line: str, sent: Sent) -> bool:
    """A tool that runs commands refuses or stops one, or the program that the caller named complains."""
    program = _PROGRAM.match(line)
    return _COMMAND_STOPPED.match(line) is not None or (program is not None and sent.has_word(program[1]))


def is_from_a_program(text: str) -> bool:
    return _PROGRAM.match(text) is not None


def _is_content(text: str) -> bool:
    """A log, a record, a figure or an article, whatever its first words are."""
    first_line, _, rest = text.partition("\n")
    if _LOG_LINE.search(text) or _FIELD_OF_A_RECORD.search(rest) or _COLUMN_NAMED_ERROR.match(text):
        return True
    if len(_LOGGED_ERROR.findall(text)) > 2 or _BODY_OF_A_DOCUMENT.match(rest):
        return True
    return any(pattern.match(first_line) for pattern in (_MEASURE, _COUNT, _DEFINITION, _EXPLANATION, _TOPIC))


def _has_status(text: str, sent: Sent) -> bool:
    cause = cause_in(message_of(text), sent)
    return cause is not None and cause.status is not None


def _states_a_failure(text: str, sent: Sent, kind: ToolKind, is_about_request: bool) -> bool:
    cause = cause_in(message_of(text), sent)
    clause = _END_OF_CLAUSE.split(text, 1)[0]
    if (
        cause is None
        or TELLS_OF_SUCCESS.match(clause)
        or _ENDS_IN_SUCCESS.search(text)
        or _PART_OF_A_LIST.match(clause)
    ):
        return False
    if cause.reason == "conflict":
        return not kind.checks and not _CARRIED_ON.search(text)
    if cause.cue is None:
        return not kind.checks  # an HTTP status
    if cause.reason == "not_found":
        return not kind.checks and (not kind.searches or _NAMES_A_CONTAINER.search(clause) is not None)
    if cause.reason == "invalid_arguments":
        return not kind.checks and (is_about_request or not _STATES_A_RULE.search(clause))
    return True
