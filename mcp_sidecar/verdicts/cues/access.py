"""The wording of a rate limit, and of a refusal of access."""

from mcp_sidecar.verdicts.cues.cue import COULD_NOT, FEW, GAP, IS, Cue

_CREDENTIAL = (
    r"(?:(?:api|access|auth|authentication|authorization|bearer|session|security|refresh|oauth|personal access|bot)"
    r" ?(?:key|token)(?: id)?|credentials?|password|jwt(?!: expected)|client secret)"
)

RATE_LIMIT = Cue(
    "rate limit",
    "rate_limited",
    r"rate ?limit(?:ed|ing|s)?(?! (?:must|should|is required|rules?|polic(?:y|ies)|config\w{0,8}|remaining|reset)\b)",
    r"too many (?:\w{1,20} )?(?:requests|connections|clients|calls|attempts|queries)|throttl(?:ed|ing)|slow ?down",
    r"resource (?:has been )?exhausted|request limit exceeded|throughput exceeded|rate exceeded|over (?:query )?limit",
    rf"quota{GAP}(?:exceeded|exhausted|reached)|(?:exceed(?:ed|s)?|reached|insufficient|over|out of){GAP}quota",
    r"(?:usage|requests?|api|call|daily|monthly|hourly|plan|concurrency|connection|credit) limits?"
    rf" {IS}(?:exceeded|reached|hit)",
    rf"(?:exceed(?:ed|s)|reached|hit){FEW}(?:usage|request|api|daily|monthly|hourly|plan|concurrency) limit",
    r"(?:insufficient|not enough|out of|no remaining) credits|(?:requests|calls) per (?:second|minute|hour|day)",
    r"max (?:user connections|(?:connections|questions|queries|updates) per hour|number of clients reached)",
    r"connection slots are reserved|rejected execution|retry after \d{1,6}|limit exceeded exception|flood wait",
    rf"exceeds?{GAP}usage limit|requests too (?:quickly|fast)|(?:allowance|credits|quota) {IS}used up",
    r"wait \d{1,6} ?\w{0,7} before|(?:going|requests) too fast|credit balance is too low|too frequent(?:ly)?",
    r"run out of (?!memory|space|disk)\w{1,20}",
    r"limit exceeded\W{1,3}(?:retry|try again)|max(?:imum)? (?:number of )?(?:requests|calls) (?:reached|exceeded)",
    r"^\d{1,9} per \d{1,4} (?:second|minute|hour|day)s?$",
    r"(?:daily|monthly|hourly|plan's|per (?:second|minute|hour|day)) (?:limit|cap)s? (?:has been "
    r"|was )?(?:reached|exceeded)",
    r"(?:exceeded|over) (?:your |the )?(?:per (?:second|minute|hour|day)|daily) limit|concurrency exceeded",
    r"used (?:up )?all (?:of )?your|(?:request|call|download) budget (?:is )?exhausted",
    r"usage exceeded|try again in \d{1,6}|max(?:imum)? (?:sessions|connections) reached",
)
MISSING_SCOPE = Cue(
    "missing scope",
    "insufficient_scope",
    r"(?:insufficient|missing|lacks?|lacking) (?:the )?(?:required |oauth |authentication |token )?scopes?",
    r"scopes? (?:is )?insufficient",
    r"(?:has no|not have the|requires the) \S{1,60} scope",
)
CREDENTIALS = Cue(
    "credentials",
    "unauthenticated",
    r"unauthenticated|unauthori[sz]ed(?! (?:for|to|operation))|not (?:authenticated|authed|logged in|signed in)",
    rf"auth(?:entication|n)? {IS}(?:failed|failure|error|exception|required|expired|invalid)",
    rf"authori[sz]ation {IS}required|requires? (?:authentication|login|auth)|{COULD_NOT} (?:authenticate|log ?in)",
    rf"(?:invalid|bad|wrong|incorrect|expired|revoked|missing|no valid|no)(?: or \w{{1,12}})?{FEW}{_CREDENTIAL}",
    rf"{_CREDENTIAL}{GAP}{IS}(?:invalid|expired|revoked|incorrect|not valid|rejected)",
    rf"{_CREDENTIAL} {IS}(?:missing|required|not (?:set|found|provided|configured))",
    rf"(?<!page )(?<!next )(?<!continuation )token {IS}(?:expired|revoked|invalid|not valid)",
    r"(?:invalid|expired|bad|revoked)(?: or \w{1,12})? token(?! (?:at|in|near|['\"`]))",
    r"invalid (?:auth|authentication|authorization|grant|client|login|username)|noauth|wrongpass",
    r"(?:login|log in|sign in) (?:failed|required)|must be (?:logged|signed) in|could not be authenticated",
    rf"signature does not match|unrecognized client|{COULD_NOT} (?:locate|load|validate) credentials|28p01",
    rf"{_CREDENTIAL} {IS}(?:disabled|deactivated|inactive)|(?:log|sign) in again|missing token|re ?authenticate",
    r"(?:session|signature|login) (?:has )?expired|please (?:authenticate|log ?in|sign in)|login was refused",
    r"jwt malformed|no (?:auth|authentication|token) (?:configured|available|provided)|authentication (?:is )?needed",
    r"key is not valid for this api|not allowed token|(?:wrong|incorrect) user ?name",
    r"need to (?:be )?(?:sign|log)(?:ged|ed)? in",
    r"(?:token|key) is (?:not active|inactive)|(?:session|token|key|login) is no longer valid|re ?log ?in",
    r"must be authenticated|could not read (?:username|password) for|no authenticated \w{1,20}",
    r"(?:token|key|secret|password)'? (?:env|environment) variable (?:is )?(?:not set|missing|required)",
    rf"{_CREDENTIAL} is (?:wrong|malformed)|authori[sz]ation header",
    r"(?:token|signature) (?:verification|validation) failed",
    rf"{COULD_NOT} (?:refresh|obtain)(?: \w{{1,12}}){{0,2}} token|pg hba\.conf",
    rf"{_CREDENTIAL} must be (?:provided|set|supplied)",
)
PERMISSION = Cue(
    "permission",
    "forbidden",
    rf"(?:permissions?|access|authori[sz]ation|request|operation|command) {IS}denied|denied (?:to|for|by)",
    r"forbidden(?! char)|eacces|eperm|erofs|noperm|(?<!values are )not permitted(?! in (?!read|this|safe|restr))",
    r"not authori[sz]ed|unauthori[sz]ed|42501",
    r"(?:insufficient|not enough|no|missing|lacks?|lacking|without|inadequate|invalid) (?:\w{1,12} ){0,2}"
    r"(?:permissions?|privileges?|rights)(?! (?:level|type|name|value|found)s?\b)",
    r"account (?:is |has been )?(?:inactive|disabled|suspended|locked|deactivated)|payment required|not entitled",
    r"(?<!stream is )not (?:write?able|readable)|you (?:cannot|may not) (?:see|view|access)",
    r"insufficient (?:access|role)|no access|(?:permission|authori[sz]ation|security) (?:error|exception|failed)",
    rf"not have{GAP}(?:permissions?|privileges?|access|rights)|not accessible by|restricted resource",
    rf"(?:requires?|needs?){FEW}(?:permissions?|privileges?|admin|administrator|superuser)",
    rf"(?:permissions?|privileges?|admin access|admin role) {IS}(?:required|needed)",
    r"must be (?:an? |the )?(?:owner|admin|administrator|superuser|member)|not (?:a member|in channel)",
    r"(?:you|user|account|role|token|key) (?:\S{1,60} )?(?:is |are )?not allowed|row level security",
    r"not have the (?:required|necessary) (?:roles?|scopes?)|(?:only available|not available) (?:on|in)[^\n]{1,30}plan",
    r"not (?:grant|give) access|access refused|only (?:the |an? )?(?:\w{1,12} )?(?:admin\w{0,9}|owners?) (?:can|may)",
    r"upgrade your (?:plan|account|subscription)|requires? an? (?:\w{1,12} ){1,2}(?:licen[cs]e|plan|subscription)",
    r"(?:is|are) not allowed to (?:access|perform|view|edit|delete|create|do)",
    rf"access{GAP}not granted|lacks access|restricted action|anonymous users|licen[cs]e has expired",
    r"(?:user|account|role|token) cannot (?:perform|access|view|edit)|saml enforcement",
    r"access to \S{1,200} (?:is|was) denied",
    r"admins? only|not available (?:for|to) your|acl violation|your (?:account|role) cannot",
)
POLICY = Cue(
    "policy",
    "forbidden",
    r"read ?only (?:mode|transaction|database|file ?system|access|connection|replica|session|server|user|token)",
    r"(?:is|are|as|in|to be) (?:\w{1,12} )?read ?only|read ?only (?:error|violation)|super read only",
    rf"only{GAP}(?:select|read ?only|read){GAP}(?:allowed|permitted|supported)",
    rf"(?:outside|not (?:with)?in|not inside|not under|escapes?|must be (?:within|inside|under))(?: of)?{FEW}"
    r"(?:allowed (?!values|range|options|types)\w{1,20}|permitted|workspace|sandbox|vault|roots?"
    r"|(?:working|base|project) dir\w{0,8})",
    r"(?:path|directory) traversal|(?:allow|white|block|black|deny) ?list(?:ed)?",
    rf"(?:{IS}blocked|disallowed|prohibited|restricted)(?= ?(?:by|for|due|in|to|command|[.:,\n]|$))",
    r"(?:security|policy) (?:violation|policy|reasons|restrictions?)|(?:violates|against|by)(?: \w{1,20}){0,2} policy",
    r"(?<!empty )(?<!oom )(?:commands?|operations?|quer(?:y|ies)|statements?|actions?|tools?|access|paths?"
    r"|director(?:y|ies)"
    rf"|domains?|hosts?|urls?|writes?|writing|mutations?|delet(?:e|ion)|insert|update|drop|ddl|dml){GAP}"
    r"(?:not allowed|(?:is|are|been) disabled|not enabled)",
    r"(?:dangerous|unsafe|destructive) (?:sql )?(?:command|operation|query|statement|pattern|keyword)s?",
    r"protected branch|(?:branch|resource) is protected|to (?:disable|turn off) this|robots\.txt",
    r"(?:private|internal|loopback) (?:ip|network) address(?:es)?|(?:safe|restricted) mode",
    r"not a public (?:address|ip)|refus(?:ed|ing) to (?!connect)\w{1,20}|(?:operations?|access|writes?) disabled",
    rf"only{FEW}(?:queries|statements|commands) are (?:allowed|permitted)",
    r"not in the list of allowed (?!values)\w{1,20}",
    r"allow (?:writes?|mutations?|destructive)",
    r"(?:is|are|been) (?:banned|disabled (?:on|for|by|in))|(?:uploads|features?) (?:are |is )?disabled|ssrf",
    rf"(?:outside|longer within)(?: of)?{FEW}(?:configured|allowed|root|data) (?:\w{{1,12}} )?(?:dir|folder)\w{{0,6}}",
    r"(?:private|internal|loopback) ip|requests? to \S{1,80} (?:is|are) not allowed|(?:sql|command) injection",
    r"(?:write|modifying|destructive) (?:queries|operations|statements) are not supported|modifies data",
    r"blocked (?:url|host|domain|path)|unsafe path|must be (?:within|inside|under) path",
    r"(?:is|are) (?:password )?protected|excluded by",
    r"only (?:\w{1,12} ){0,2}(?:select|read)\b[^\n]{0,60}(?:can be|may be|are available)|non select",
    r"only (?:allows|permits|supports|accepts|runs) \W?(?:select|read)|must (?:be an?|start with|begin with) \W?select",
    r"(?:writes?|writing|write access|deletes?) (?:is|are) (?:turned |switched )?off",
    r"not supported in (?:this|\w{1,12}) mode",
    r"(?:set|requires?|with) (?:\w{1,20} ){0,2}(?:enable|allow)(?: \w{1,20}){1,3}=(?:true|1)",
    r"(?:path|file|directory)(?: \S{1,200})? (?:is |lies |resolves )?(?:outside|not (?:within|inside|under))",
    r"shell operators?[^\n]{0,20} not (?:allowed|supported)|(?:contains?|containing) ['\"`]?\.\.(?!\.)",
    r"(?:modifications?|flag|extension|namespace|schema|database|table)(?: \S{1,60})? (?:is |are )?not allowed",
    r"for reading only|blocked (?:pattern|keyword|command)|list of (?:accessible|permitted)|private network",
    r"not available in [\w ]{1,20} mode",
    r"mode is disabled|(?:mutating|modifying|deleting) [^\n]{1,100} is not allowed",
)
