import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.redaction.stream import StreamMasker, secrets_in_environment
from tests.redaction.samples import noise, pem

TOKEN = ("ghp_" + noise(36)).encode()


@pytest.fixture(scope="module")
def redactor(make_desk):
    return make_desk().redactor


def through(redactor, data, size, secrets=()):
    masker = StreamMasker(redactor, secrets)
    return b"".join(masker.feed(data[at : at + size]) for at in range(0, len(data), size)) + masker.flush()


@pytest.mark.parametrize("size", [1, 2, 3, 7, 50, 10_000])
def test_the_output_does_not_depend_on_the_chunks(redactor, size):
    data = b"caf\xe9 \xff\r\nuses " + TOKEN + b"\n50%\rkey " + pem().encode() + b"\n\nlast opensesame"
    masked = b"caf\xe9 \xff\r\nuses [redacted:code_host_token]\n50%\rkey " + b"[redacted:private_key]\n" * 7
    masked += b"-----END RSA PRIVATE KEY-----\n\nlast [redacted:credential]"
    assert through(redactor, data, size, ["opensesame"]) == masked


def test_a_line_is_written_as_soon_as_it_ends(redactor):
    assert StreamMasker(redactor, ()).feed(b"ready\nnot y") == b"ready\n"


def test_a_key_is_masked_between_log_prefixes_and_other_lines(redactor):
    lines = pem().split("\n")
    data = "".join(f"INFO {line}\nINFO tick\nINFO tock\n" for line in lines).encode()
    masked = through(redactor, data, 64).decode()
    assert not [line for line in lines[1:-1] if line in masked]
    assert masked.count("tock") == len(lines)


def test_a_mention_of_a_key_swallows_no_log(redactor):
    data = b"expected " + pem().encode().splitlines()[0] + b"\nTraceback\n  line 1\n"
    assert through(redactor, data, 9).endswith(b"\nTraceback\n  line 1\n")


def test_each_line_of_a_known_secret_is_masked(redactor):
    masked = through(redactor, b"a first-half\nsecond-half b\n", 5, ["first-half\nsecond-half"])
    assert masked == b"a [redacted:credential]\n[redacted:credential] b\n"


@pytest.mark.parametrize("size", [997, 4096, 65_536])
def test_an_endless_line_flows_and_is_masked(redactor, size):
    unit = b"word " * 41 + b"%s password=%s "
    data, masker, written = unit % (TOKEN, b"hunter2") * 600, StreamMasker(redactor, ()), b""
    for at in range(0, len(data), size):
        written += masker.feed(data[at : at + size])
    expected = unit % (b"[redacted:code_host_token]", b"[redacted:key]") * 600
    assert len(expected) - len(written) < 40_000
    assert written + masker.flush() == expected


def test_an_endless_secret_is_masked_to_the_end_of_its_line(redactor):
    assert through(redactor, b"token=" + b"x" * 300_000 + b"\nnext\n", 4096) == b"token=[redacted:key]\nnext\n"


@given(
    st.lists(st.sampled_from([b"\n", b"\r", b" ", b"\x00", b"\xff", b"\xc3", b"word", b"%", b"\\"])), st.integers(1, 9)
)
def test_other_bytes_pass_unchanged(redactor, pieces, size):
    assert through(redactor, b"".join(pieces), size) == b"".join(pieces)


def test_a_childs_secrets_are_found_in_its_environment_and_arguments():
    env = {
        "GITHUB_TOKEN": "secret-1",
        "STRIPE_KEY": "secret-2",
        "DATABASE_URL": "postgres://app:secret%2D3@db/x",
        "HEADERS": '{"Authorization": "Bearer secret-4"}',
        "SALARY": "secret-9",
        "PWD": "/srv/app",
        "PATH": "/usr/bin",
        "SSH_AUTH_SOCK": "/run/agent",
        "TOKEN_FILE": "/run/t",
        "USE_AUTH": "true",
    }
    argv = [
        "server",
        "--api-key",
        "secret-5",
        "--password=secret-6",
        "--header",
        "X-Api-Key: secret-7",
        "--port",
        "8080",
    ]
    argv += ["--no-auth", "--verbose", "https://host/mcp?api_key=secret-8&mode=fast"]
    found = set(secrets_in_environment(env, argv, ["salary"]))
    assert found == {"secret%2D3", *(f"secret-{n}" for n in range(1, 10))}


@pytest.mark.parametrize(
    "link",
    [
        b"https://login.example.test/authorize?client_id=app&state=4f1d&code_challenge=E9Melhoa2OwvFrEMTJguCHaoeK1t8URW",
        b"https://a.test/o?response_type=code&client_id=a&redirect_uri=http%3A%2F%2Flocalhost%3A9%2Fcb%3Fx%3D1&scope=a+b",
        b"https://a.test/device?user_code=WDJB-MJHT",
    ],
)
def test_a_sign_in_link_still_works(redactor, link):
    assert through(redactor, b"Open %s now\n" % link, 9) == b"Open %s now\n" % link


def test_secrets_in_and_beside_a_sign_in_link_stay_masked(redactor):
    link = b"https://a.test/o?client_id=a&state=s&client_secret=hunter2&code=hunter3&x=%s&y=opensesame" % TOKEN
    masked = through(redactor, link + b" https://a.test/cb?state=hunter4\n", 9, ["opensesame"])
    assert b"client_id=a&state=s&" in masked
    assert not [secret for secret in (b"hunter", TOKEN, b"opensesame") if secret in masked]


@pytest.mark.parametrize(
    "key",
    ["fc-0a1b2c3d4e5f60718293a4b5c6d7e8f9", "0b0e7c1e-5b0a-4b53-9d43-6a1f6f0c1a11", "k3J9xQ2m", "QWxhZGRpbjpvcGVu"],
)
def test_a_key_in_a_urls_path_is_one_of_a_childs_secrets(key):
    url = f"https://a.test/@acme-corp/github-enterprise-tools/2026-07-28/v1beta1/myWeatherServer/{key}/v2/mcp"
    assert secrets_in_environment({}, ["mcp-remote", url]) == (key,)
