"""The only words, besides a tool's declared argument names, that an error's summary can hold.

These are words about software and its failures. None names a person, a place, a product, an amount or a condition.
Every `error_ref` is a hash over these words, so a change here moves errors to new groups and breaks operators' rules.
"""

from functools import cache

# Kept in a summary to make it readable, and left out of the hash because short values often equal them.
_FILLERS = "a an and are as at be been by for from has have in into is it its of on or that the this to was were with"
FILLERS = frozenset(_FILLERS.split())

_GRAMMAR = """
about above after again against all already also another any anymore because before being below between both but can
cannot could did do does due during each either else enough even ever every few here how if inside instead least less
many may might more most much must near neither never no nor not nothing now off once only other out outside over per
please same should since so some such than then there these those through too under unless until up upon via what when
where whether which while who why will within without would yet you your
can't couldn't didn't doesn't don't hasn't haven't isn't aren't wasn't won't you've
"""
# Each of these also stands for its plural, its past and its -ing form.
_STEMS = """
abort accept access account acquire action activate add address aggregate alias allocate allow answer appear append
apply approve archive argument array assert assertion assign attach attachment attempt attribute authenticate authorize
backend batch bind block body boolean bound branch break browser bucket buffer build byte cache call cancel capability
capacity cast catalog cause cell certificate chain change channel character chart check checkout checksum chunk class
clause clear click client clone close cluster code codec collect collection column combine command comment commit
compare compile complete compute condition config configuration configure confirm conflict connect connection constraint
construct contain container content context conversion convert copy corrupt count crash create credential credit cursor
damage dashboard database dataset date deadline deadlock declare decode decrypt default define definition delete
delimiter deny depend dependency deploy deployment deprecate describe deserialize destination detail detect determine
device dial digit dimension directory disable disallow disconnect discover disk divide document domain download driver
drop duplicate duration edit element embed enable encode encounter encrypt end endpoint engine entity entry enum
environment error escape establish evaluate event exceed exception exclude execute execution exhaust exist exit expect
expire export expression extension extract fail failure fault feature fetch field file filter find finish flag float
folder follow format formula frame function gateway generate get give grant group handle handler handshake hash header
hit host hostname identifier image implement import include index initialize input insert install instance integer
interface interrupt interval invoke issue item job join keep key keyword kill kind label launch leave length letter
level library limit line link list listen literal load locate location lock log login look lookup make map mark match
mean member merge message method metric migration mismatch miss mode model modify module move mutation name namespace
navigate need network node note number object obtain occur offset open operand operation operator option output overflow
overload overwrite owner package packet page panic paragraph param parameter parent parse parser partition pass password
patch path pattern payload peer perform permission permit pipe pipeline plugin pod point pointer policy pool port
position precondition prefix prepare privilege process profile project prompt property protect protocol provide provider
proxy publish pull push query queue quota quote raise range rate reach read reason receive recognize record redirect ref
reference refresh refuse region register reject relation release remain remove rename render replace replica reply repo
report repository request require reserve reset resolve resource respond response restart restore restrict result
retrieve retry return revision revoke role rollback root route row rule run sandbox save scan schedule schema scheme
scope script search second secret section segment select selector send separator sequence serialize serve server service
session set shard sheet shell signal signature size skip slide slot snapshot socket sort source space specify stack
stage start state statement status stay step stop store stream string structure submit subscription supply support
symbol sync system tab table tag take target task template terminate text thread throttle throw time timeout timestamp
timezone title token tool topic transaction transfer transform transport tree trigger truncate try tuple type underscore
union unit unmarshal unpack update upgrade upload use user validate value variable vector verify version view violate
violation volume wait warn webhook window work workbook worker workflow worksheet workspace wrap write
"""
_WORDS = """
absent absolute additional alphanumeric ambiguous anonymous api ascii auth authentication authorization available bad
bearer big binary blank bool broken built busy callable caught circular cli concurrent connectivity csv current data
datetime db deep dict division dns down downstream eacces eaddrinuse eaddrnotavail eagain eai_again ebadf ebusy
econnaborted econnrefused econnreset edquot eexist efbig ehostdown ehostunreach einval eio eisdir eloop emfile empty
enabled enametoolong enetdown enetunreach enoent enomem enospc enotdir enotempty enotfound enotsup eof eperm epipe
eproto equal erofs err errno esockettimedout etimedout exactly exclusive exdev executable expiration external extra
false fatal first forbidden foreign found full getaddrinfo git given gone got graphql greater grpc hang healthy hex high
html http https id ids illegal immutable inaccessible incompatible incomplete inconsistent incorrect indexes indices
information insufficient int integrity internal invalid io ip iso iterable json jwt kept large larger last later left
local long longer lost low made maintenance malformed mandatory max maximum mcp memory metadata min minimum multiple
mutually negative net new next nil noauth non none noperm null numeric oauth offline old one operational optional os
partial pathspec pdf positional positive premature primary programming public raw readable readonly ready recursion
regex relative remote resolution rpc runtime safe sdk security sent short shorter shut shutdown sigkill sigsegv sigterm
slow small smaller sql sqlstate ssh ssl stale stderr stdout storage str subscriptable successful syntax taken tcp
temporarily temporary thrown tls traceback traversal true udp unable unacceptable unauthenticated unauthorized
unavailable unbalanced uncaught unclosed undefined unexpected unexpectedly unhandled unhealthy unique unknown unmatched
unprocessable unreachable unreadable unrecognized unresolved unsafe unsupported unterminated upstream uri url usage utf
uuid valid validation verification visible whitespace writable writeable written wrong wrongpass wrongtype xml yaml zero
zip
"""


@cache
def vocabulary() -> frozenset[str]:
    forms = [form for stem in _STEMS.split() for form in _forms_of(stem)]
    return frozenset([*FILLERS, *_GRAMMAR.split(), *_WORDS.split(), *forms])


def _forms_of(stem: str) -> list[str]:
    """Some of these are not English, and so never occur."""
    if stem.endswith("e"):
        return [stem, stem + "s", stem + "d", stem[:-1] + "ing"]
    if stem.endswith("y") and stem[-2] not in "aeo":
        return [stem, stem[:-1] + "ies", stem[:-1] + "ied", stem + "ing"]
    plural = stem + ("es" if stem.endswith(("s", "h", "x")) else "s")
    doubles = len(stem) < 7 and stem[-1] in "bglmnprt" and stem[-2] in "aeiou" and stem[-3] not in "aeiou"
    doubled = [stem + stem[-1] + "ed", stem + stem[-1] + "ing"] if doubles else []
    return [stem, plural, stem + "ed", stem + "ing", *doubled]
