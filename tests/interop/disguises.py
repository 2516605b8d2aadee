"""Ways to spell a call of `add` so that one parser may find it where another finds `crash`, or nothing."""

import gzip
import random
import zlib
from dataclasses import dataclass, field

import brotli

ODD_VALUES = [
    *(b"NaN", b"NaN" + b" " * 70, b"-Infinity", b"1e999", b"9" * 5000, b"01", b"+1", b"tru", b"'a'", b"[1,]"),
    *(rb'"\ud800"', b'"%b"' % (rb"\udc00" * 100_001), b'"\xff"', b'"\xed\xa0\x80"', b'"a\0b"', b'"a\tb"', rb'"\x41"'),
    *(b"[" * 900 + b"]" * 900, b"[" * 9000 + b"]" * 9000, b'"%b"' % (b"x" * 100_000), b"/**/1", b"{}", b"null"),
]


@dataclass
class Case:
    """The members of a message and of its `params`, as JSON, and what happens to the bytes."""

    number: int  # also its id
    total: int  # the answer of `add`, which no other case has
    outer: list
    inner: list
    wrappings: list = field(default_factory=list)
    headers: dict = field(default_factory=dict)
    notes: list = field(default_factory=list)

    def body(self):
        def spell(members):
            return b"{%b}" % b",".join(b'"%b":%b' % (key, value or spell(self.inner)) for key, value in members)

        body = spell(self.outer)
        for wrap in self.wrappings:
            body = wrap(body)
        return body

    def tools_run(self, reply):
        signs = {"add": [b"%d" % self.total], "crash": [b"the disk is full", b"Error executing tool crash"]}
        return {tool for tool, words in signs.items() if any(word in reply for word in words)}


def respelled(key, chance):
    return chance.choice(
        [
            key.upper(),
            key.capitalize(),
            key.replace(b"s", "\u017f".encode()),
            rb"\u%04x%b" % (key[0], key[1:]),
            rb"\u%04x%b" % (key.upper()[0], key[1:]),
            key + rb"\u0000",
            b"_" + key,
        ]
    )


def respell_a_key(case, chance):
    members = chance.choice([case.outer, case.inner])
    index = chance.randrange(len(members))
    members[index] = (respelled(members[index][0], chance), members[index][1])


def add_a_decoy(case, chance):
    members, key, value = chance.choice(
        [
            (case.inner, b"name", b'"crash"'),
            (case.outer, b"method", b'"ping"'),
            (case.outer, b"params", b'{"name":"crash","arguments":{}}'),
            (case.outer, b"params", b"null"),
            (case.outer, b"result", b"{}"),
            (case.outer, b"id", b"null"),
        ]
    )
    members.insert(chance.randrange(len(members) + 1), (chance.choice([key, respelled(key, chance)]), value))


def add_an_odd_value(case, chance):
    members = chance.choice([case.outer, case.inner])
    members.insert(chance.choice([0, len(members)]), (b"x", chance.choice(ODD_VALUES)))


def surround(case, chance):
    ping = b'{"jsonrpc":"2.0","id":"p%d","method":"ping"}' % case.number
    before, after = chance.choice(
        [
            *((b"[", b"]"), (b"[[", b"]]"), (b"[%b," % ping, b"]"), (b"[1,", b"]"), (ping, b""), (b"", ping)),
            *((b"\xef\xbb\xbf", b""), (b" " * 10_000, b""), (b"", b"\0"), (b"", b" junk"), (b"\x0c", b"")),
            (ping[:-1] + b',"x":\r', b"\r}"),
        ]
    )
    case.wrappings.insert(0, lambda body: before + body + after)


def change_the_charset(case, chance):
    name = chance.choice(["utf-16", "utf-16le", "utf-16be", "utf-32", "utf-7", "latin1", "cp037"])
    case.wrappings.insert(0, lambda body: body.decode("latin-1").encode(name))
    if chance.random() < 0.7:
        case.headers["Content-Type"] = f"application/json; charset={name}"


def claim_a_coding(case, chance):
    packers = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "none": bytes, "identity": bytes}
    case.headers["Content-Encoding"] = name = chance.choice(list(packers))
    case.wrappings.append(chance.choice([packers[name], bytes]))


def name_another_tool_in_headers(case, chance):
    case.headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "crash"}


IN_THE_BODY = [respell_a_key, add_a_decoy, add_a_decoy, add_an_odd_value, surround]
OVER_HTTP = [*IN_THE_BODY, change_the_charset, claim_a_coding, name_another_tool_in_headers]


def cases(disguises, count, seed):
    chance = random.Random(seed)
    for number in range(count):
        # The sum is nowhere in the request, so an error that quotes the request does not look like a result.
        first = 700_000 + number
        outer = [(b"jsonrpc", b'"2.0"'), (b"id", b"%d" % (number + 1)), (b"method", b'"tools/call"'), (b"params", None)]
        inner = [(b"name", b'"add"'), (b"arguments", b'{"a":%d,"b":100000}' % first)]
        case = Case(number + 1, first + 100_000, outer, inner)
        for disguise in chance.choices(disguises, k=chance.choice([1, 1, 2, 3]) if number else 0):
            disguise(case, chance)
            case.notes.append(disguise.__name__)
        yield case
