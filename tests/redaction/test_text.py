import ast
import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.model.errors import UsageError
from tests.redaction.samples import PERSONAL, TOKENS, noise, pem

SAMPLES = pytest.mark.parametrize(("rule", "secret"), TOKENS + PERSONAL, ids=[rule for rule, _ in TOKENS + PERSONAL])


@pytest.fixture(scope="module")
def text(make_desk):
    return make_desk().text


@SAMPLES
def test_a_known_format_is_masked_whole_and_counted(desk, rule, secret):
    assert desk.text(f"it said {secret} and left") == f"it said [redacted:{rule}] and left"
    assert desk.counts == {rule: 1}


@SAMPLES
def test_a_known_format_is_found_through_encodings(text, rule, secret):
    for encode in (json.dumps, lambda s: json.dumps(json.dumps(s)), quote, lambda s: quote(quote(s)), ascii):
        before = "a " if rule == "email" else "a\n"  # the n of \n could be the address's first letter
        expected = encode(f"{before}HERE\tb").replace("HERE", f"[redacted:{rule}]")
        assert text(encode(f"{before}{secret}\tb")).replace('"', "'") == expected.replace('"', "'")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sent Bearer a1b2c3.d4 twice", "sent Bearer # twice"),
        ("sent Basic dXNlcjpwYXNz twice", "sent Basic # twice"),
        ("Authorization: Digest nonce=1, x=2\nnext", "Authorization: #\nnext"),
        ('Authorization: Digest user="ada", response="6629fae4"\nnext', "Authorization: #\nnext"),
        ("Cookie: a=1; b=2", "Cookie: #"),
        ("postgres://app:hunter2@db.example.org/x", "postgres://#@db.example.org/x"),
        ("redis://:p@ss@cache:6379", "redis://#@cache:6379"),
        ("amqp://app:a/b#c@queue/", "amqp://app:#@queue/"),
        ("app:hunter2@tcp(db:3306)/x", "app:#@tcp(db:3306)/x"),
        ("curl -u ada:hunter2 x", "curl -u ada:# x"),
        ("GET /mcp?a=1&b=two%20words HTTP/1.1", "GET /mcp?a=#&b=# HTTP/1.1"),
        ("GET /mcp?0a1b2c3d4e HTTP/1.1", "GET /mcp?# HTTP/1.1"),
        ("https://hooks.slack.com/services/T000/B000/abcdefghijkl", "https://hooks.slack.com/services/#"),
        ("DB_PASSWORD=hunter2 PORT=1", "DB_PASSWORD=# PORT=1"),
        ("export apiKey='two words'; ls", "export apiKey='#'; ls"),
        ('{"password": "a\\"b", "user": "ada"}', '{"password": "#", "user": "ada"}'),
        ('{"pin": 1234, "user": "ada"}', '{"pin": #, "user": "ada"}'),
        ('{"password":\n  "hunter2"}', '{"password":\n  "#"}'),
        ('{"credentials": {"a": ["}", 1]}, "user": "ada"}', '{"credentials": #, "user": "ada"}'),
        ("{'client_secret': b'hunter2'}", "{'client_secret': b'#'}"),
        ('{"name": "DB_PASSWORD", "value": "hunter2"}', '{"name": "DB_PASSWORD", "value": "#"}'),
        ("- name: DB_PASSWORD\n  value: hunter2\n- name: A", "- name: DB_PASSWORD\n  value: #\n- name: A"),
        ("secret: |\n  one\n  two\nuser: ada", "secret: #\nuser: ada"),
        ("run --api-key hunter2 --port 1", "run --api-key # --port 1"),
        ("['--token', 'hunter2']", "['--token', '#']"),
        ("[(b'x-api-key', b'hunter2')]", "[(b'x-api-key', b'#')]"),
        ("<Password>hunter2</Password>", "<Password>#</Password>"),
        ("\x1b[36mtoken\x1b[0m=hunter2 ok", "\x1b[36mtoken\x1b[0m=# ok"),
        ("2024 4111 1111 1111 1111 12/29", "2024 # 12/29"),
        ("4111111111111111,5555555555554444", "#,#"),
        ("BE68 5390 0754 7034 BIC", "#"),
        (pem()[:100], "#"),
    ],
)
def test_a_secret_is_told_by_its_surroundings(text, line, expected):
    masked = text(line)
    for rule in ("key", "bearer", "basic", "url_credentials", "query", "chat_token", "card", "iban", "private_key"):
        masked = masked.replace(f"[redacted:{rule}]", "#")
    assert masked == expected


@pytest.mark.parametrize(
    "line",
    [
        "The bearer of bad news needs basic understanding of Bearer authentication and Basic Auth.",
        "max_tokens=100 author=ada token_count: 5 tokenizer=bpe secretary=Ada passed=3 keyboard=us",
        "password: Field required",
        "Invalid token: expired",
        "required: ['password', 'username']",
        "usage: login <token> <host>",
        "2026-07-28T10:15:00.123456+02:00, 1785233700123, 1785233700123456789, Tue, 28 Jul 2026 10:15:00 +0200",
        "10.20.30.40:8080 [::1]:443 192.168.100.1000 v1.2.3+20260728 0.4111111111111111 +37.7749295",
        "4111111111111112 and DE89370400440532013001 fail their checksums",
        "git@github.com:org/repo.git react@18.2.0 @scope/name image@sha256:0a1b",
        "http://localhost:8080/users/@ada file:///search?q={query}",
        "task-runner-for-the-nightly-build sk-learn-is-a-library-for-models disk-usage-report-2026-07",
        "Is 50% of 100%25 enough? C:\\new\\table 日本語のテキスト 🙂",
        "-----BEGIN CERTIFICATE-----",
        "secrets::load() if token == other",
    ],
)
def test_ordinary_text_survives(text, line):
    assert text(line) == line


@given(st.uuids(), st.binary(min_size=20, max_size=20), st.binary(min_size=32, max_size=32))
def test_uuids_and_hashes_survive(text, uuid, commit, digest):
    line = f"{uuid} {str(uuid).upper()} {uuid.hex.upper()} {commit.hex()} {commit.hex()[:7]} sha256:{digest.hex()}"
    assert text(line) == line


@pytest.mark.parametrize("encode", [str, quote, quote_plus, json.dumps, lambda s: json.dumps(quote(s)), repr])
@pytest.mark.parametrize("secret", ['cörrect "horse" b/attery+staple', 'a%41"b\\n-zebra'])
def test_a_known_secret_is_masked_whatever_its_format(text, encode, secret):
    assert text(f"<{encode(secret)}>", [secret]).replace('"', "").replace("'", "") == "<[redacted:credential]>"


@pytest.mark.parametrize("prefix", ["", "a", "ab"])
def test_a_known_secret_is_masked_in_base64(text, prefix):
    secret = noise(30)
    masked = text(base64.b64encode(f"{prefix}{secret}".encode()).decode(), [secret])
    assert len(masked.replace("[redacted:credential]", "")) <= 7


def test_a_known_secret_is_masked_when_an_error_shortens_it(text):
    secret = noise(80)
    assert (
        text(f"got '{secret[:24]}...{secret[-23:]}'", [secret]) == "got '[redacted:credential]...[redacted:credential]'"
    )


def test_a_short_secret_is_masked_only_as_a_word(text):
    assert text("test the latest", ["test", "e"]) == "[redacted:credential] the latest"


@pytest.mark.parametrize(
    "line", ["password=[redacted:key]hunter2", "password=[redacted:hunter2]", '"token": "[redacted:key] hunter2"']
)
def test_imitating_a_marker_hides_nothing(text, line):
    assert "hunter2" not in text(line)


def test_operators_add_keys_and_patterns(make_desk):
    desk = make_desk(redact_key=("base salary",), redact_pattern=(r"EMP-\d{4}", "(?i)äpfel", "red"))
    masked = desk.text("baseSalary=9 salary=8 EMP-1234 ÄPFEL")
    assert masked == "baseSalary=[redacted:key] salary=8 [redacted:custom] [redacted:custom]"
    assert desk.text(masked) == masked
    assert desk.counts == {"key": 1, "custom": 2}


@pytest.mark.parametrize(("pattern", "cause"), [("(a", "missing \\)"), ("(?<=a)b", "look-around"), ("a*", "empty")])
def test_a_bad_pattern_is_refused_in_one_line(make_desk, capfd, pattern, cause):
    with pytest.raises(UsageError, match=f"^--redact-pattern .*{cause}.*$"):
        make_desk(redact_pattern=(pattern,))
    assert capfd.readouterr().err == ""


def test_threads_lose_no_count(desk):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(desk.text, ["ada@example.org"] * 400)) == {"[redacted:email]"}
    assert desk.counts == {"email": 400}


@given(st.text(st.characters()), st.sampled_from(TOKENS), st.text(st.characters()))
def test_a_token_is_masked_in_any_surroundings(text, before, sample, after):
    masked = text(f"{before} {sample[1]} {after}")
    assert sample[1][-30:-10] not in masked
    masked.encode()


@pytest.mark.parametrize(
    "unit",
    [
        *("a", "a@", "a.", "4111 ", "DE89 ", "+1", "eyJ", "://a:", "?a=", "%25", "\\", "sk-", "-u ", "Bearer ", "a:"),
        *(
            "token=",
            'token:"',
            "token:[",
            "token>",
            "<token>",
            "input_value=",
            "--token ",
            '"token", ',
            "token: |\n",
            "-----BEGIN ",
            "[redacted:key]",
        ),
    ],
)
def test_time_is_linear_in_the_input(text, unit):
    def cost(size):
        started = time.thread_time()
        text(unit * (size // len(unit)), ["a" * 40 + "b"])
        return time.thread_time() - started

    # 32 times the input would take 1,000 times as long if it were quadratic.
    small = max(min(cost(1000) for _ in range(3)), 50e-6)
    assert any(cost(32_000) < 200 * small for _ in range(3))


def test_our_own_messages_survive(text):
    messages = [
        node.args[0].value.replace("%s", "(x)")
        for path in (Path(__file__).parents[2] / "mcp_sidecar").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) == "log"
        if node.args and isinstance(node.args[0], ast.Constant)
    ]
    assert any("--jwks-url" in message for message in messages)
    messages.append("Check --jwt-issuer https://a.test/ and set --console-token or --key-file")
    assert [text(message) for message in messages if text(message) != message] == []
