"""The wording that shows an error's cause, from the most telling to the least.

Patterns are matched against `wording.plain` text: lower case, with `AccessDenied`, `ACCESS_DENIED` and `access-denied`
all spelled `access denied`, and contractions written out. Every repetition is bounded, so a search takes linear time.
Each cue has samples that must and must not match in tests/verdicts/samples.py.
"""

import re
from functools import cached_property


class Cue:
    def __init__(self, name: str, reason: str, *alternatives: str) -> None:
        self.name = name
        self.reason = reason
        self._alternatives = alternatives

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Compiled at the first failure that gets this far, so that a process which sees none pays nothing."""
        return re.compile(rf"\b(?:{'|'.join(self._alternatives)})(?![a-z0-9])")


_GAP = r" (?:[^\n]{1,60}? )?"  # a name or a few words, on the same line
_FEW = r" (?:\S{1,60} ){0,2}"
_IS = r"(?:is |are |was |were |has |have |has been |have been )?"
_COULD_NOT = r"(?:cannot|could not|failed to|unable to)"
_EVENT_VERB = r"(?:read|open|write|load|get|start|access|create|process|complete|continue|proceed|run|fetch)"
_CREDENTIAL = (
    r"(?:(?:api|access|auth|authentication|authorization|bearer|session|security|refresh|oauth|personal access|bot)"
    r" ?(?:key|token)(?: id)?|credentials?|password|jwt|client secret)"
)
_BACKEND = (
    r"(?:server|service|database|db|backend|upstream|host|cluster|api|endpoint|daemon|engine|broker|instance|gateway)"
)
_THING = (
    r"(?:table|column|database|schema|relation|index|collection|field|file|directory|folder|branch|revision|commit|ref"
    r"|user|project|repository|repo|channel|topic|queue|bucket|resource|entity|record|document|sheet|page|object|id"
    r"|identifier|job|task|session|container|image|model|package|library|device|node|metric|ticker|city|prompt)"
    r"(?! (?:type|format|mode)\b)"
)

# These name an argument, which may itself be called `timeout` or `permission`.
NAMED_ARGUMENT = Cue(
    "named argument",
    "invalid_arguments",
    r"missing required (?:param|parameter|argument)s?|invalid (?:value|type) for|(?:number|string) must (?:be|contain)",
    r"^(?:error: )?invalid (?!api|auth|access|token|cred|path)\w{1,20}(?: \w{1,20})?[.:][^\n]{0,60} (?:must be|one of)",
    r"confirmation (?:is )?required",
)
RATE_LIMIT = Cue(
    "rate limit",
    "rate_limited",
    r"rate ?limit(?:ed|ing|s)?(?! (?:must|should|is required|rules?|polic(?:y|ies)|config\w{0,8}|remaining|reset)\b)",
    r"too many (?:\w{1,20} )?(?:requests|connections|clients|calls|attempts|queries)|throttl(?:ed|ing)|slow ?down",
    r"resource (?:has been )?exhausted|request limit exceeded|throughput exceeded|rate exceeded|over (?:query )?limit",
    rf"quota{_GAP}(?:exceeded|exhausted|reached)|(?:exceed(?:ed|s)?|reached|insufficient|over|out of){_GAP}quota",
    r"(?:usage|requests?|api|call|daily|monthly|hourly|plan|concurrency|connection|credit) limits?"
    rf" {_IS}(?:exceeded|reached|hit)",
    rf"(?:exceed(?:ed|s)|reached|hit){_FEW}(?:usage|request|api|daily|monthly|hourly|plan|concurrency) limit",
    r"(?:insufficient|not enough|out of|no remaining) credits|(?:requests|calls) per (?:second|minute|hour|day)",
    r"max (?:user connections|(?:connections|questions|queries|updates) per hour|number of clients reached)",
    r"connection slots are reserved|rejected execution|retry after \d{1,6}|limit exceeded exception|flood wait",
    rf"exceeds?{_GAP}usage limit|requests too (?:quickly|fast)|(?:allowance|credits|quota) {_IS}used up",
    r"wait \d{1,6} ?\w{0,7} before|(?:going|requests) too fast|credit balance is too low|too frequent(?:ly)?",
    r"run out of (?!memory|space|disk)\w{1,20}",
    r"limit exceeded\W{1,3}(?:retry|try again)|max(?:imum)? (?:number of )?(?:requests|calls) (?:reached|exceeded)",
    r"^\d{1,9} per \d{1,4} (?:second|minute|hour|day)s?$",
)
MISSING_SCOPE = Cue(
    "missing scope",
    "insufficient_scope",
    r"(?:insufficient|missing|lacks?|lacking) (?:the )?(?:required |oauth |authentication |token )?scopes?",
    r"scopes? (?:is )?insufficient",
)
CREDENTIALS = Cue(
    "credentials",
    "unauthenticated",
    r"unauthenticated|unauthori[sz]ed(?! (?:for|to|operation))|not (?:authenticated|authed|logged in|signed in)",
    rf"auth(?:entication|n)? {_IS}(?:failed|failure|error|exception|required|expired|invalid)",
    rf"authori[sz]ation {_IS}required|requires? (?:authentication|login|auth)|{_COULD_NOT} (?:authenticate|log ?in)",
    rf"(?:invalid|bad|wrong|incorrect|expired|revoked|missing|no valid|no)(?: or \w{{1,12}})?{_FEW}{_CREDENTIAL}",
    rf"{_CREDENTIAL}{_GAP}{_IS}(?:invalid|expired|revoked|incorrect|not valid|rejected)",
    rf"{_CREDENTIAL} {_IS}(?:missing|required|not (?:set|found|provided|configured))",
    rf"(?<!page )(?<!next )(?<!continuation )token {_IS}(?:expired|revoked|invalid|not valid)",
    r"(?:invalid|expired|bad|revoked)(?: or \w{1,12})? token(?! (?:at|in|near|['\"`]))",
    r"invalid (?:auth|authentication|authorization|grant|client|login|username)|noauth|wrongpass",
    r"(?:login|log in|sign in) (?:failed|required)|must be (?:logged|signed) in|could not be authenticated",
    rf"signature does not match|unrecognized client|{_COULD_NOT} (?:locate|load|validate) credentials|28p01",
    rf"{_CREDENTIAL} {_IS}(?:disabled|deactivated|inactive)|(?:log|sign) in again|missing token|re ?authenticate",
    r"(?:session|signature|login) (?:has )?expired|please (?:authenticate|log ?in|sign in)|login was refused",
    r"jwt malformed|no (?:auth|authentication|token) (?:configured|available|provided)|authentication (?:is )?needed",
    r"key is not valid for this api|not allowed token|(?:wrong|incorrect) user ?name",
    r"need to (?:be )?(?:sign|log)(?:ged|ed)? in",
)
PERMISSION = Cue(
    "permission",
    "forbidden",
    rf"(?:permissions?|access|authori[sz]ation|request|operation|command) {_IS}denied|denied (?:to|for|by)",
    r"forbidden(?! char)|eacces|eperm|erofs|noperm|not permitted|not authori[sz]ed|unauthori[sz]ed|42501",
    r"(?:insufficient|not enough|no|missing|lacks?|lacking|without|inadequate|invalid) (?:\w{1,12} ){0,2}"
    r"(?:permissions?|privileges?|rights)(?! (?:level|type|name|value|found)s?\b)",
    r"account (?:is |has been )?(?:inactive|disabled|suspended|locked|deactivated)|payment required|not entitled",
    r"(?<!stream is )not (?:write?able|readable)|you (?:cannot|may not) (?:see|view|access)",
    r"insufficient (?:access|role)|no access|(?:permission|authori[sz]ation|security) (?:error|exception|failed)",
    rf"not have{_GAP}(?:permissions?|privileges?|access|rights)|not accessible by|restricted resource",
    rf"(?:requires?|needs?){_FEW}(?:permissions?|privileges?|admin|administrator|superuser)",
    rf"(?:permissions?|privileges?|admin access|admin role) {_IS}(?:required|needed)",
    r"must be (?:an? |the )?(?:owner|admin|administrator|superuser|member)|not (?:a member|in channel)",
    r"(?:you|user|account|role|token|key) (?:\S{1,60} )?(?:is |are )?not allowed|row level security",
    r"not have the (?:required|necessary) (?:roles?|scopes?)|(?:only available|not available) (?:on|in)[^\n]{1,30}plan",
    r"not (?:grant|give) access|access refused|only (?:the |an? )?(?:\w{1,12} )?(?:admin\w{0,9}|owners?) (?:can|may)",
    r"upgrade your (?:plan|account|subscription)|requires? an? (?:\w{1,12} ){1,2}(?:licen[cs]e|plan|subscription)",
    r"(?:is|are) not allowed to (?:access|perform|view|edit|delete|create|do)",
    rf"access{_GAP}not granted|lacks access|restricted action|anonymous users|licen[cs]e has expired",
)
POLICY = Cue(
    "policy",
    "forbidden",
    r"read ?only (?:mode|transaction|database|file ?system|access|connection|replica|session|server|user|token)",
    r"(?:is|are|as|in|to be) (?:\w{1,12} )?read ?only|read ?only (?:error|violation)|super read only",
    rf"only{_GAP}(?:select|read ?only|read){_GAP}(?:allowed|permitted|supported)",
    rf"(?:outside|not (?:with)?in|not inside|not under|escapes?|must be (?:within|inside|under))(?: of)?{_FEW}"
    r"(?:allowed (?!values|range|options|types)\w{1,20}|permitted|workspace|sandbox|vault|roots?"
    r"|(?:working|base|project) dir\w{0,8})",
    r"(?:path|directory) traversal|(?:allow|white|block|black|deny) ?list(?:ed)?",
    rf"(?:{_IS}blocked|disallowed|prohibited|restricted)(?= ?(?:by|for|due|in|to|command|[.:,\n]|$))",
    r"(?:security|policy) (?:violation|policy|reasons|restrictions?)|(?:violates|against|by)(?: \w{1,20}){0,2} policy",
    r"(?<!empty )(?:commands?|operations?|quer(?:y|ies)|statements?|actions?|tools?|access|paths?|director(?:y|ies)"
    rf"|domains?|hosts?|urls?|writes?|writing|mutations?|delet(?:e|ion)|insert|update|drop|ddl|dml){_GAP}"
    r"(?:not allowed|(?:is|are|been) disabled|not enabled)",
    r"(?:dangerous|unsafe|destructive) (?:sql )?(?:command|operation|query|statement|pattern|keyword)s?",
    r"protected branch|(?:branch|resource) is protected|to (?:disable|turn off) this|robots\.txt",
    r"(?:private|internal|loopback) (?:ip|network) address(?:es)?|(?:safe|restricted) mode",
    r"not a public (?:address|ip)|refus(?:ed|ing) to (?!connect)\w{1,20}|(?:operations?|access|writes?) disabled",
    rf"only{_FEW}(?:queries|statements|commands) are (?:allowed|permitted)",
    r"not in the list of allowed (?!values)\w{1,20}",
    r"allow (?:writes?|mutations?|destructive)",
    r"(?:is|are|been) (?:banned|disabled (?:on|for|by|in))|(?:uploads|features?) (?:are |is )?disabled|ssrf",
    rf"(?:outside|longer within)(?: of)?{_FEW}(?:configured|allowed|root|data) (?:\w{{1,12}} )?(?:dir|folder)\w{{0,6}}",
    r"(?:private|internal|loopback) ip|requests? to \S{1,80} (?:is|are) not allowed|(?:sql|command) injection",
    r"(?:write|modifying|destructive) (?:queries|operations|statements) are not supported|modifies data",
    r"blocked (?:url|host|domain|path)|unsafe path|must be (?:within|inside|under) path",
    r"(?:is|are) (?:password )?protected|excluded by",
)
RUNTIME_FAULT = Cue(
    "runtime fault",
    "crashed",
    r"cannot (?:read|set|destructure) propert(?:y|ies)|is not (?:a function|iterable|a constructor)",
    r"cannot convert undefined or null|cannot use 'in' operator|(?:undefined|null) is not an object",
    r"has no attribute|object is not (?:subscriptable|callable)|object has no len|none type|unhashable type",
    r"(?:list|tuple|string) (?:index out of range|indices must be)|values to unpack|unsupported operand",
    r"bytes like object is required|not json serializable|referenced before assignment|cannot access local variable",
    r"can only concatenate|not supported between instances|argument must be (?:a |str)|must be str, bytes",
    r"null (?:pointer|reference)|nil pointer|object reference not set|class cast exception|cannot invoke",
    r"panic(?:ked)?|segmentation fault|sigsegv|stack overflow|maximum (?:call stack|recursion)|interface conversion",
    r"argument must be of type[^\n]{0,80}received undefined|invalid time value|circular structure",
    r"object cannot be interpreted as|\(\) (?:missing \d required positional|takes \d positional)|nil class",
    r"object does not support item|\.\W?init\W{0,2}\(\)|init \(\) (?:got|missing|takes)|argument after \*{1,2} must be",
    r"dictionary update sequence|invalid (?:array|string) length|body is unusable|runtime error: (?:index|slice)",
    r"running event loop|event loop is closed|used in 'await'|was never awaited|before initialization",
    r"assignment to constant|know how to serialize|unwrap\(\)|expected string or bytes",
)
TIMEOUT = Cue(
    "timeout",
    "dependency_timeout",
    r"timed ?out|e(?:socket)?timedout|deadline (?:exceeded|expired)|took too long|(?:did )?not respond(?:ing)?",
    r"time ?out (?:error|exception|exceeded|expired|reached|occurred|after|while|waiting|of \d{1,9} ?m?s?|\d{1,9}ms)",
    r"(?:read|write|connect|connection|request|gateway|socket|statement|query|i/o|pool|wait|to|headers) time ?out",
    r"(?<!invalid )(?<!['\"`])time ?out(?![=\"'`]| (?:must|should|is|value|parameter|cannot|ms|seconds|config)\b)",
    r"(?:execution time|time limit) exceeded|abort error|(?:operation|request|signal) (?:was |is )?aborted",
    r"exceeded (?:the )?(?:deadline|\d{1,9} ?(?:ms|seconds|minutes))",
)
CONNECTION = Cue(
    "connection",
    "dependency_failed",
    r"econn(?:refused|reset|aborted)|e(?:host|net)(?:unreach|down)|enotfound|eai again|epipe|broken pipe",
    rf"connection {_IS}(?:refused|reset|closed|lost|aborted|failed|failure|error|exception|terminated|broken|dropped)",
    rf"{_COULD_NOT} (?:connect|reach|communicate|(?:establish|get|open|obtain|acquire){_FEW}connection)",
    rf"{_COULD_NOT} (?:resolve|translate) (?:host|hostname|address)|no such host|unknown host|getaddrinfo",
    r"name or service not known|name (?:resolution|not resolved)|nodename nor servname|dns (?:error|lookup)",
    r"connect (?:error|call failed|exception)|(?:error|failed) (?:\d{1,5} )?(?:while )?connecting|dial (?:tcp|unix)",
    r"connection attempts failed|max retries exceeded|no route to host|unreachable|not reachable|lost connection",
    rf"connection to{_GAP}(?:refused|failed|lost|closed)|closed (?:the )?connection|other side closed",
    r"no connection(?! (?:adapters|with|named|found))",
    r"fetch failed|failed to fetch(?= ?(?:[.\n]|$))|socket (?:hang up|closed|error)|network (?:error|failure|issue)",
    r"network request failed|(?:process|runner|worker) (?:has )?(?:terminated|died)|type error: terminated",
    r"(?:server|remote|peer) disconnected|remote protocol error|has gone away|incomplete read|premature close",
    r"error sending request|no response (?:received|from)|empty (?:reply|response) from|err empty response",
    rf"connections?{_FEW}could not be (?:acquired|established|made|opened)|{_COULD_NOT} (?:make|send)(?: the)? request",
    r"communications link failure|server selection|terminating connection|client is closed|not connected",
    r"certificate (?:verify failed|has expired|signed by unknown)|self signed cert\w{0,8}",
    r"(?:ssl|tls) (?:error|handshake)",
    r"connect enoent|max retries per request|transport failure|routing information|sqlstate\W{0,2}08\d{3}",
    r"could not (?:receive|send) data|stream is not writeable|browser has been closed",
    r"aggregate error$|error: terminated$|accepting tcp|proxy error|ended prematurely|stream has been aborted",
    r"(?:socket|topology|pool|channel) (?:is|was) (?:closed|not open)|eof occurred in violation|^unexpected eof$",
    r"connection (?:is )?not (?:established|available|open)|server closed|err (?:connection|network|socket)",
)
OUTAGE = Cue(
    "outage",
    "dependency_failed",
    rf"{_BACKEND} {_IS}(?:currently |temporarily )?(?:unavailable|down|not (?:ready|available|running)|offline|busy)",
    r"temporarily unavailable|bad gateway|no healthy upstream|upstream (?:connect|error)|overloaded|maintenance",
    r"(?:code ?[=:] ?|status code\.|14 )unavailable|(?:is|are) (?:starting up|shutting down)|in recovery mode",
    r"all shards failed|master not discovered|no (?:available|living|reachable|healthy) \w{1,20}|clusterdown",
    r"loading the dataset|circuit (?:breaker|breaking)|database is locked",
    r"no (?:brokers|nodes|servers|hosts) (?:are )?available|upstream request failed|under heavy load",
)
BAD_RESPONSE = Cue(
    "bad response",
    "crashed",
    rf"(?:unexpected|invalid|malformed){_FEW}(?:response|reply)(?! (?:status|code|format must))",
    r"response (?:validation|body)? ?(?:failed|error|is not)",
    rf"{_COULD_NOT} (?:parse|decode|unmarshal|read){_FEW}response",
    r"unexpected token (?:'<'|<)|invalid character '<'|unexpected mimetype|(?:decoding|parsing) response",
    r"(?:response|reply) (?:has no|is missing|did not (?:contain|include))|unexpected payload",
    r"non json (?:response|body)|missing field `\w{1,60}` at line|sequence item \d{1,9}",
)
DAMAGE = Cue(
    "damage",
    "crashed",
    r"corrupt(?:ed|ion)?|damaged|disk image is malformed|is not a database|marked as crashed|invalid page in block",
    r"bad (?:signature 0x\w{1,16}|magic|zip ?file|object header|crc)|incorrect (?:file format|key file)",
    r"not a (?:valid )?(?:zip|gzip|gzipped) (?:file|archive)|end of central directory|checksum (?:mismatch|failed)",
    r"codec cannot (?:de|en)code|unicode (?:de|en)code error|cannot identify image|(?:file|image) is truncated",
    r"smaller than expected|unexpected end of (?:file|data|stream|archive)|read an empty file|invalid (?:file )?header",
    r"eof marker not found|invalid pdf structure|broken document|no /root object|could not read block",
    r"no space left|enospc|disk (?:is )?full|out of memory|enomem|memory error|too many open files|emfile",
    r"i/o error|input/output error|no module named|cannot find module|module not found|import error",
    r"spawn \S{1,80} enoent|executable (?:file )?(?:not found|does not exist)",
    r"not a valid [\w ]{1,20}database|file format cannot be determined|error tokenizing data|ended unexpectedly",
    r"while decompressing|magic (?:bytes|number)|invalid load key|malformed database|no columns to parse",
    rf"mismatched tag|not appear to be json|{_COULD_NOT} parse (?:the )?(?:config|state|data)\w{{0,8}} file",
    r"command not found|(?:is|are) not installed",
    r"in the archive|no \w{1,8} header found|atom not found|invalid root reference|bad x ?ref",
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
)
REQUIREMENT = Cue(
    "requirement",
    "invalid_arguments",
    rf"missing{_FEW}(?:required|param\w{{0,6}}|arguments?|fields?|propert(?:y|ies))|(?:is|are|field) required",
    r"required (?:param\w{0,6}|argument|field|property)|unexpected keyword argument|additional properties",
    r"must (?:not )?(?:be(?! (?:converted|installed|running|configured))|have|contain|match|start|end|include|provide"
    r"|specify|supply|pass|point|use|set)",
    r"not one of|(?:at least|exactly|only) one|input should|mutually exclusive|cannot be (?:empty|blank|null|negative)",
)
MISSING = Cue(
    "missing",
    "not_found",
    r"not ?found|(?:does|do|did) not exists?|not exists?|no longer exists?|non ?existent|no such|enoent|42p01|42703",
    rf"{_COULD_NOT} (?:find|locate)|not be (?:found|located)|not find|did not (?:match any|resolve)",
    rf"no{_GAP}(?:found|exists?)|no (?:\w{{1,20}} ){{1,2}}(?:with|named|matching|matches|called)|has no \w{{1,20}}",
    rf"(?:unknown|undefined) (?!field){_THING}|(?:bad|invalid) (?:revision|(?:object|column) name)(?= ['\"`])",
    r"not a (?:git repository|valid object name)|could not resolve to|not (?:registered|present)|(?:been|was) deleted",
    r"not (?:have an? (?:resource type|\w{1,20} (?:named|called))|in (?:the )?(?:index|list|schema cache))",
    r"cache miss|no rows in result",
    r"does not match any (?!of)\w{1,20}|nothing (?:was )?found",
    r"not (?:seem|appear) to exist|does not appear in|(?:has been|was) removed|no (?:matches|results?|record) for",
    r"(?:is|are) not in the (?:data ?frame|dataset|table|file|sheet|graph)|are in the \[(?:columns|index)",
    rf"not (?:been )?loaded|{_THING}{_FEW}is (?:unknown|gone)|(?:file|directory|folder|note){_FEW}is missing",
    r"no \w{1,20} (?:is )?(?:currently )?loaded",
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
UNREADABLE_JSON = Cue(
    "unreadable json",
    "crashed",
    r"expecting value: line \d{1,9}|json decode error|unexpected end of json|(?:in|after) json at position",
    r"unexpected token [^\n]{1,60}is not valid json|looking for beginning of value|extra data: line",
    r"in literal (?:null|true|false)",
    r"expecting (?:property name|',' delimiter)|unterminated string starting at|not well formed",
)
REFUSAL = Cue(
    "refusal",
    "invalid_arguments",
    r"invalid|not (?:an? )?valid|malformed|illegal|einval|validation (?:error|failed|exception)|error validating",
    r"bad (?:request|argument|input|value|data|parameter|query|format)|unprocessable|incorrect|improper(?:ly)?",
    r"unsupported|not supported|unrecogni[sz]ed|not recogni[sz]ed|unknown (?!error|exception|reason|failure)\w{1,30}",
    r"out of (?:range|bounds)|too (?:long|short|large|small|big|many|few|high|low|deep)|exceeds?|(?:greater|less) than",
    rf"{_COULD_NOT} (?:parse|convert|cast|coerce|deserialize|unmarshal|interpret|evaluate)|not be parsed",
    r"cannot (?:be|contain|use|specify|have|mix|combine|do|include)(?! (?:determined|completed|processed|opened|read))",
    r"must|should (?:be|not|have|contain)|not allowed|expect(?:ed|s)|requires|mismatch|does not match|not of type",
    rf"no{_FEW}(?:provided|specified|given|supplied)|not (?:provided|specified|confirmed|absolute)|(?:is|was) missing",
    r"(?:is|was) empty|empty (?:query|string|input|list)|null or undefined|(?:provide|specify) (?:an?|either)",
    rf"only{_GAP}(?:allowed|supported|accepted)|can only|are the same|(?:is|are) not an?|is a directory",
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
)
BACKEND_FAULT = Cue(
    "backend fault",
    "dependency_failed",
    r"(?:api|upstream|backend|remote|returned|responded)[^\n]{0,60}(?:internal|server|database) (?:server )?error",
    r"internal (?:failure|service error)|service (?:failure|exception)|unavailable|try again later|retry later",
    r"could not (?:fetch|download)|(?:read|write|transport|protocol) error|(?<=: )(?:unexpected )?eof|disconnected",
    r"(?<=\()internal error|(?<!internal )(?<!unexpected )(?<!unknown )(?<!mcp )(?<=\w )server error",
    r"error on the server|experiencing (?:problems|issues)",
    r"(?:server|service|api) (?:has )?encountered an?(?: \w{1,12})? error|having (?:trouble|problems|issues)",
    r"(?:is|are) (?:not running|offline)|(?:returned|received) an empty response|after (?:\d{1,3}|exhausting) retries",
    r"max(?:imum)? retr(?:y attempts|ies)|server error\. please|something went wrong on (?:our|the server)",
    r"did not answer|get a response|(?:internal|fatal) error[^\n]{0,30} on the \w{1,20} side|failed, reason:$",
)
EXCEPTION = Cue(
    "exception",
    "crashed",
    r"(?:type|key|index|attribute|name|reference|assertion|recursion|range|not implemented) error",
    r"traceback|unhandled|uncaught|assertion failed|illegal state|crashed",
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
)

CUES = (
    NAMED_ARGUMENT,
    RATE_LIMIT,
    MISSING_SCOPE,
    CREDENTIALS,
    PERMISSION,
    RUNTIME_FAULT,
    TIMEOUT,
    CONNECTION,
    POLICY,
    OUTAGE,
    BAD_RESPONSE,
    DAMAGE,
    UNREADABLE_JSON,
    SYNTAX,
    REQUIREMENT,
    MISSING,
    CONFLICT,
    REFUSAL,
    BACKEND_FAULT,
    EXCEPTION,
    RULE,
)
# These say less than an error code does.
WEAK = (REFUSAL, UNREADABLE_JSON, BACKEND_FAULT, EXCEPTION, RULE)
