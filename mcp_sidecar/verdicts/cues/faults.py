"""The wording of a fault in the tool, or in something that it needs."""

from mcp_sidecar.verdicts.cues.cue import COULD_NOT, FEW, GAP, IS, Cue

_BACKEND = (
    r"(?:server|service|database|db|backend|upstream|host|cluster|api|endpoint|daemon|engine|broker|instance|gateway)"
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
    rf"connection {IS}(?:refused|reset|closed|lost|aborted|failed|failure|error|exception|terminated|broken|dropped)",
    rf"{COULD_NOT} (?:connect|reach|communicate|(?:establish|get|open|obtain|acquire){FEW}connection)",
    rf"{COULD_NOT} (?:resolve|translate) (?:host|hostname|address)|no such host|unknown host|getaddrinfo",
    r"name or service not known|name (?:resolution|not resolved)|nodename nor servname|dns (?:error|lookup)",
    r"connect (?:error|call failed|exception)|(?:error|failed) (?:\d{1,5} )?(?:while )?connecting|dial (?:tcp|unix)",
    r"connection attempts failed|max retries exceeded|no route to host|unreachable|not reachable|lost connection",
    rf"connection to{GAP}(?:refused|failed|lost|closed)|closed (?:the )?connection|other side closed",
    r"no connection(?! (?:adapters|with|named|found))",
    r"fetch failed|failed to fetch(?= ?(?:[.\n]|$))|socket (?:hang up|closed|error)|network (?:error|failure|issue)",
    r"network request failed|(?:process|runner|worker) (?:has )?(?:terminated|died)|type error: terminated",
    r"(?:server|remote|peer) disconnected|remote protocol error|has gone away|incomplete read|premature close",
    r"error sending request|no response (?:received|from)|empty (?:reply|response) from|err empty response",
    rf"connections?{FEW}could not be (?:acquired|established|made|opened)|{COULD_NOT} (?:make|send)(?: the)? request",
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
    rf"{_BACKEND} {IS}(?:currently |temporarily )?(?:unavailable|down|not (?:ready|available|running)|offline|busy)",
    r"temporarily unavailable|bad gateway|no healthy upstream|upstream (?:connect|error)|overloaded|maintenance",
    r"(?:code ?[=:] ?|status code\.|14 )unavailable|(?:is|are) (?:starting up|shutting down)|in recovery mode",
    r"all shards failed|master not discovered|no (?:available|living|reachable|healthy) \w{1,20}|clusterdown",
    r"loading the dataset|circuit (?:breaker|breaking)|database is locked",
    r"no (?:brokers|nodes|servers|hosts) (?:are )?available|upstream request failed|under heavy load",
)
BAD_RESPONSE = Cue(
    "bad response",
    "crashed",
    rf"(?:unexpected|invalid|malformed){FEW}(?:response|reply)(?! (?:status|code|format must))",
    r"response (?:validation|body)? ?(?:failed|error|is not)",
    rf"{COULD_NOT} (?:parse|decode|unmarshal|read){FEW}response",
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
    rf"mismatched tag|not appear to be json|{COULD_NOT} parse (?:the )?(?:config|state|data)\w{{0,8}} file",
    r"command not found|(?:is|are) not installed",
    r"in the archive|no \w{1,8} header found|atom not found|invalid root reference|bad x ?ref",
)
UNREADABLE_JSON = Cue(
    "unreadable json",
    "crashed",
    r"expecting value: line \d{1,9}|json decode error|unexpected end of json|(?:in|after) json at position",
    r"unexpected token [^\n]{1,60}is not valid json|looking for beginning of value|extra data: line",
    r"in literal (?:null|true|false)",
    r"expecting (?:property name|',' delimiter)|unterminated string starting at|not well formed",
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
