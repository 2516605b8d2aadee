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
abort accept access account acquire action activate add address aggregate alias allocate allow answer append apply
approve archive argument array assert assertion assign attach attachment attempt attribute authenticate authorize
backend batch bind block body boolean bound branch break browser bucket buffer build byte cache call cancel capability
capacity cast catalog cell certificate chain change channel character chart check checkout checksum chunk class clause
clear click client clone close cluster code codec collect collection column combine command comment commit compare
compile complete compute condition config configuration configure confirm conflict connect connection constraint
construct contain container content context conversion convert copy corrupt count crash create credential credit cursor
damage dashboard database dataset date deadline deadlock declare decode decrypt default define definition delete
delimiter deny dependency deploy deployment deprecate describe deserialize destination detect determine device dial
digit dimension directory disable disallow disconnect discover disk divide document domain download driver drop
duplicate duration edit element embed enable encode encounter encrypt end endpoint engine entity entry enum environment
error escape establish evaluate event exceed exception exclude execute execution exhaust exist exit expect expire export
expression extension extract fail failure fault feature fetch field file filter find finish flag float folder follow
format formula frame function gateway generate get grant group handle handler handshake hash header host hostname
identifier image implement import include index initialize input insert install instance integer interface interrupt
interval invoke issue item job join key keyword kill kind label launch length letter level library limit line link list
listen literal load locate location lock log login lookup map mark match member merge message method metric migration
mismatch miss mode model modify module move mutation name namespace navigate need network node number object obtain
occur offset open operand operation operator option output overflow overload overwrite owner package packet page panic
param parameter parent parse parser partition pass password patch path pattern payload peer perform permission permit
pipe pipeline plugin pod point pointer policy pool port position precondition prefix prepare privilege process profile
project prompt property protect protocol provide provider proxy publish pull push query queue quota quote raise range
rate reach read reason receive recognize record redirect ref reference refresh refuse region register reject relation
release remove rename render replace replica reply repo report repository request require reserve reset resolve resource
respond response restart restore restrict result retrieve retry return revision revoke role rollback root route row rule
run sandbox save scan schedule schema scheme scope script search second secret section segment select selector send
separator sequence serialize serve server service session set shard sheet shell signal signature size skip slot snapshot
socket sort source space specify stack stage start state statement status step stop store stream string structure submit
subscription supply support symbol sync system tab table tag take target task template terminate text thread throttle
throw time timeout timestamp timezone token tool topic transaction transfer transform transport tree trigger truncate
try tuple type union unit unmarshal unpack update upgrade upload use user validate value variable vector verify version
view violate violation volume wait warn webhook window work workbook worker workflow worksheet workspace wrap write
"""
_WORDS = """
absent absolute additional ambiguous anonymous auth authentication authorization available bad bearer big binary blank
bool broken built busy callable caught circular concurrent connectivity current data datetime deep dict division down
downstream empty equal exactly exclusive executable external extra false fatal forbidden foreign found full given gone
got greater hang hex high id ids illegal immutable inaccessible incompatible incomplete inconsistent incorrect indexes
indices insufficient int integrity internal invalid iterable large later local long lost low maintenance malformed
mandatory max maximum memory metadata min minimum multiple mutually negative new nil non none null numeric offline
optional partial positional positive premature primary public raw readable readonly ready recursion regex relative
remote resolution runtime safe security sent short shut shutdown slow small stale stderr stdout storage str
subscriptable successful syntax taken temporarily temporary thrown traceback traversal true unable unacceptable
unauthenticated unauthorized unavailable unbalanced uncaught unclosed undefined unexpected unexpectedly unhandled
unhealthy unique unknown unprocessable unreachable unreadable unrecognized unresolved unsafe unsupported unterminated
upstream usage valid validation verification visible writable written wrong zero zip api ascii cli csv db dns eof git
graphql grpc html http https io ip iso json jwt mcp net oauth os pdf rpc sdk sql ssh ssl tcp tls udp uri url utf uuid
xml yaml err errno getaddrinfo pathspec sqlstate wrongtype noauth noperm wrongpass operational programming eacces
eaddrinuse eaddrnotavail eagain eai_again ebadf ebusy econnaborted econnrefused econnreset edquot eexist efbig ehostdown
ehostunreach einval eio eisdir eloop emfile enametoolong enetdown enetunreach enoent enomem enospc enotdir enotempty
enotfound enotsup eperm epipe eproto erofs esockettimedout etimedout exdev sigkill sigsegv sigterm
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
