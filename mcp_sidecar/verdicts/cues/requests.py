"""The wording of a request that is unsound, or whose answer is no."""

from mcp_sidecar.verdicts.cues.cue import COULD_NOT, FEW, GAP, Cue

_EVENT_VERB = r"(?:read|open|write|load|get|start|access|create|process|complete|continue|proceed|run|fetch)"
_THING = (
    r"(?:table|column|database|schema|relation|index|collection|field|file|directory|folder|branch|revision|commit|ref"
    r"|user|project|repository|repo|channel|topic|queue|bucket|resource|entity|record|document|sheet|page|object|id"
    r"|note|issue|connection|job|task|session|container|image|model|package|library|device|node|metric|ticker"
    r"|city|prompt)(?! (?:type|format|mode|status|state|priority)\b)"
)

# These name an argument, which may itself be called `timeout` or `permission`.
NAMED_ARGUMENT = Cue(
    "named argument",
    "invalid_arguments",
    r"missing required (?:param|parameter|argument)s?|invalid (?:value|type) for|(?:number|string) must (?:be|contain)",
    r"^(?:error: )?invalid (?!api|auth|access|token|cred|path)\w{1,20}(?: \w{1,20})?[.:][^\n]{0,60} (?:must be|one of)",
    r"confirmation (?:is )?required",
    r"extra inputs are not permitted|property \S{1,60} should not exist|not a member of (?:the )?enum",
    r"(?:param|parameter|argument) \S{1,60} (?:was )?not found",
    r"(?:set|pass|needs?|requires?) \W?confirm\w{0,5}\W{1,4}true",
    r"invalid (?:permission|role|scope|timeout)(?: (?:level|type|name|value))?:? [\"'`]\w{1,60}",
    r"^(?:error: )?invalid (?:argument|param|parameter|input)s?: [^\n]{0,80} (?:is required|must be)",
    r"^time ?out: input should|invalid (?:token|key) id|not allowed to be empty",
    r"multiple (?:sql )?statements|no closing quotation|empty command",
)
SYNTAX = Cue(
    "syntax",
    "invalid_arguments",
    r"syntax (?:error|exception)|never closed|unmatched|no viable alternative|extraneous input",
    r"from server \(bad request|no (?:such )?function|function \w{1,60}\([^\n]{0,200}\) does not exist",
    r"has \d{1,6} \w{1,20} but \d{1,6}",
    r"(?:sql|invalid|incorrect|bad|input) syntax|(?:parse|parser|parsing|lexer|lexical) (?:error|exception)",
    r"unterminated|unclosed|unbalanced|mismatched input|unrecognized token|incomplete input|42601|22p02",
    r"cannot query field|group by clause|is ambiguous|ambiguous (?:column|reference)|operator does not exist",
    r"wrongtype|wrong (?:number of arguments|type|kind)|nothing to repeat|bad escape",
    r"did not find expected|has (?:more|fewer) \w{1,20} than|has no where clause",
    r"strict mode violation|not a valid selector|no connection adapters",
    r"undefined (?:function|symbol)|there is no parameter|returned by a subquery|no time ?zone found",
    r"eof in multi line|request that (?:this|the) server could not understand",
    r"more than one statement|bad indentation|cast to \w{1,20}(?: id)? failed|not have a default value",
    r"not in select list",
    r"unexpected (?:operator|type of argument)",
)
REQUIREMENT = Cue(
    "requirement",
    "invalid_arguments",
    rf"missing{FEW}(?:required|param\w{{0,6}}|arguments?|fields?|propert(?:y|ies))|(?:is|are|field) required",
    r"required (?:param\w{0,6}|argument|field|property)|unexpected keyword argument|additional properties",
    r"must (?:not )?(?:be(?! (?:converted|installed|running|configured))|have|contain|match|start|end|include|provide"
    r"|specify|supply|pass|point|use|set)",
    r"not one of|(?:at least|exactly|only) one|input should|mutually exclusive|cannot be (?:empty|blank|null|negative)",
)
MISSING = Cue(
    "missing",
    "not_found",
    r"not ?found|(?:does|do|did) not exists?|not exists?|no longer exists?|non ?existent|no such|enoent|42p01|42703",
    rf"{COULD_NOT} (?:find|locate)|not be (?:found|located)|not find|did not (?:match any|resolve)",
    rf"no{GAP}(?:found|exists?)|no (?:\w{{1,20}} ){{1,2}}(?:with|named|matching|matches|called)|has no \w{{1,20}}",
    rf"(?:unknown|undefined) (?!field){_THING}|unknown \w{{1,12}} expression identifier",
    r"(?:bad|invalid) (?:revision|(?:object|column) name)(?= ['\"`])",
    r"not a (?:git repository|valid object name)|could not resolve to|not (?:registered|present)|(?:been|was) deleted",
    r"not (?:have an? (?:resource type|\w{1,20} (?:named|called))|in (?:the )?(?:index|list|schema cache))",
    r"cache miss|no rows in result",
    r"does not match any (?!of)\w{1,20}|nothing (?:was )?found",
    r"not (?:seem|appear) to exist|does not appear in|(?:has been|was) removed|no (?:matches|results?|record) for",
    r"(?:is|are) not in the (?:data ?frame|dataset|table|file|sheet|graph)|are in the \[(?:columns|index)",
    rf"not (?:been )?loaded|{_THING}{FEW}is (?:unknown|gone)|(?:file|directory|folder|note){FEW}is missing",
    r"no \w{1,20} (?:is )?(?:currently )?loaded",
    r"no (?:query results|data|entry|information) (?:available )?for|is not known|nothing matches",
    r"there is no item named",
    r"(?:expired|closed) or (?:is )?unknown|fatal: (?:invalid reference|bad object)|not appear to be a git repository",
    r"no \w{1,20} at (?:index|position|path)|missingtitle",
    rf"could not resolve (?:the )?{_THING}",
    r"column \S{1,60} cannot be resolved|does not occur in",
)
CONFLICT = Cue(
    "conflict",
    "conflict",
    r"already (?:exists?|in use|taken|been \w{1,20}|\w{2,20}ed|running|a member|done|in progress|present)",
    r"eexist|file exists|name is taken|changed since|(?:is|are) (?:still )?in use",
    r"conflicts?(?! with (?:the )?(?:param|arg|option))|duplicate (?:key|entry|name|record)|23505|e11000|busygroup",
    r"unique (?:constraint|violation)|precondition failed|failed precondition|conditional check failed",
    r"(?:directory|bucket|folder) (?:is )?not empty|enotempty|nothing to commit|non fast forward|not fully merged",
    r"would be overwritten|(?:has been|was) modified|is locked|deadlock|insufficient (?:funds|stock|balance)",
)
REFUSAL = Cue(
    "refusal",
    "invalid_arguments",
    r"invalid|not (?:an? )?valid|malformed|illegal|einval|validation (?:error|failed|exception)|error validating",
    r"bad (?:request|argument|input|value|data|parameter|query|format)|unprocessable|incorrect|improper(?:ly)?",
    r"unsupported|not supported|unrecogni[sz]ed|not recogni[sz]ed|unknown (?!error|exception|reason|failure)\w{1,30}",
    r"out of (?:range|bounds)|too (?:long|short|large|small|big|many|few|high|low|deep)|exceeds?|(?:greater|less) than",
    rf"{COULD_NOT} (?:parse|convert|cast|coerce|deserialize|unmarshal|interpret|evaluate)|not be parsed",
    r"cannot (?:be|contain|use|specify|have|mix|combine|do|include)(?! (?:determined|completed|processed|opened|read))",
    r"must|should (?:be|not|have|contain)|not (?:allowed|permitted)|expect(?:ed|s)|requires|mismatch",
    r"does not match|not of type",
    rf"no{FEW}(?:provided|specified|given|supplied)|not (?:provided|specified|confirmed|absolute)|(?:is|was) missing",
    r"(?:is|was) empty|empty (?:query|string|input|list)|null or undefined|(?:provide|specify) (?:an?|either)",
    rf"only{GAP}(?:allowed|supported|accepted)|can only|are the same|(?:is|are) not an?|is a directory",
    r"eisdir|enotdir|not a directory|(?:division|divide) by zero|domain error|constraint|is not defined|value error",
    r"unexpected (?:token|character|end|argument|parameter|field|identifier)|argument (?:error|exception)|did you mean",
    r"(?:binder|conversion|data) error|(?:valid|allowed|supported) (?:\w{1,20} )?\w{1,20}s(?=:| are)|failed validation",
    r"no valid|expecting|violates|misuse|ambiguous",
    r"(?:does|do) not (?:support|accept|take)|not (?:compatible|applicable)",
    r"badly formed|not defined|not both|(?:has|have|needs?) to be|data truncated|non base64",
    r"is (?:after|before|later than|earlier than|outside|larger than|longer than)",
    r"too (?:complex|broad|old|wide)|over the (?:size )?limit|(?:length|size) (?:limit )?exceeded|un ?acceptable",
    r"limit of \d{1,12} (?:\w{1,20} )?exceeded|not acceptable|is not json|not a file|given twice|not aligned",
    r"(?:enter|provide|select|choose|use) a valid|(?:is|are) needed|multiple (?:matches|occurrences)|make it unique",
    r"bad (?:date|time|id|url|name|range|type|option)|(?:is|was) blank|do not match|not positive|nothing was given",
    r"(?:comes|is) (?:after|before)|precedes|is over \d{1,9}|(?:are|is) identical|appears \d{1,6} times",
    r"duplicate column",
    rf"{COULD_NOT} (?:understand|recogni[sz]e)|not be (?:evaluated|understood|converted)|not accepted|not look like",
    r"should (?:follow|match|use|start|end|include)|not in (?:the )?(?:allowed |valid )?range|did not expect",
    r"empty (?:expression|text|name|value|path|content|array)|non hexadecimal|found \d{1,6} (?:matches|occurrences)",
    r"please enter|yyyy mm dd",
    r"mismatched|takes (?:exactly|at least|at most) \d",
)
# This counts only where no other cue matches, and the same clause names an argument or its value.
COMPLAINT = Cue(
    "complaint", "invalid_arguments", r"(?:is|are|does|do) not|can be|should|needs?|contains?|takes|accepts"
)
# "Cannot" states a rule, where "could not" and "failed to" only report an event.
RULE = Cue(
    "rule",
    "invalid_arguments",
    rf"cannot (?!be |{_EVENT_VERB}\b)\w{{1,20}}",
    r"is not (?!avail|reach|read|writ)\w{2,20}[ai]ble",
    r"non (?:numeric|integer|empty|negative|positive)|not (?:numeric|unique)",
    r"contains? (?:an? )?(?:white ?space|spaces?|control|null|special|reserved|forbidden)",
    r"reserved (?:word|name|keyword)",
    r"at (?:most|least)|(?:max|min)(?:imum)? (?:\w{1,20} )?(?:is|of|length|size)|(?:beyond|past) (?:the )?end",
    r"nothing to \w{1,20}|needs? (?:an?|to be)|required|missing|(?<!went )wrong|negative",
    r"not enough (?:arguments|values)",
    r"(?:use|try) \S{1,60} instead|may (?:not|only)|only (?:works|applies|supports|accepts)|has only|only has",
    r"no \w{1,20} to (?:update|change|merge|add|delete|process)|need to (?:pass|provide|specify|give)|^usage:",
    r"^(?:error: )?(?:please )?(?:specify|provide|pass)|beyond|(?:max|min)(?:imum)? \d{1,12}|singular",
    r"use \S{1,60} (?:tool )?for",
    r"starts? at [01]|(?:but|only)[^\n]{0,30} has \d{1,9}|does not contain an?",
    r"the limit is \d{1,12}|only \S{1,60} files|^(?:error: )?not an? \w{1,20}:",
)
