"""A sidecar between the load and the scripted server, and the audit of what each of the three saw."""

import contextlib
import ssl
import subprocess
import sys
from collections import Counter
from pathlib import Path

import msgspec
import psutil
import trustme
from prometheus_client.parser import text_string_to_metric_families

from tests.reliability import script
from tests.reliability.load import Connection, Load
from tests.support import messages as m
from tests.support.rig import ENDINGS
from tests.support.sidecar import PATIENCE, Sidecar
from tests.support.wire import Client, free_port

MIB = 1 << 20
CHART_LIMIT = 512  # MiB, the Helm chart's memory limit


class Event(msgspec.Struct, gc=False):
    event: str
    rpc_id: str = ""
    call_id: str = ""
    trace_id: str = ""
    outcome: str = ""
    reason: str = ""
    tool: str = ""
    http_status: int = 0
    correlated: bool = True


class Stage(contextlib.ExitStack):
    """Over HTTP. With `is_tls`, both the clients and the sidecar speak TLS."""

    mix = script.MIX

    def __init__(self, folder, *flags, is_tls=False, **options):
        super().__init__()
        self.ledger = script.Ledger(folder / "ledger")
        self._events = folder / "events"
        self._certificate, self._trusting = (), None
        self.start(folder, ("--drain-timeout=10s", *flags, *(self._use_tls(folder) if is_tls else ())), options)
        self.process = psutil.Process(self.sidecar.process.pid)

    def _use_tls(self, folder):
        authority, self._certificate = trustme.CA(), (folder / "cert.pem",)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "cert.pem")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        self._trusting = ssl.create_default_context(cafile=folder / "ca.pem")
        return "--tls-cert", folder / "cert.pem", "--upstream-ca", folder / "ca.pem"

    def start(self, folder, flags, options):
        self._server_port = free_port()
        self.start_server()
        upstream = f"{'https' if self._trusting else 'http'}://127.0.0.1:{self._server_port}"
        self.start_sidecar(folder, ("--upstream", upstream, *flags), options)

    def start_sidecar(self, folder, flags, options):
        self.sidecar = Sidecar(*flags, data_dir=folder / "data", read_stdout=False, **options)
        self.port = self.sidecar.port
        # A process of its own reads stdout, so that it keeps up, and can be stopped.
        with self._events.open("wb") as file, self.sidecar.process.stdout as stdout:
            self.log_reader = self._own(subprocess.Popen(["cat"], stdin=stdout, stdout=file))
        self.push(self.sidecar)
        headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/list"}
        with Client(self.port, self._trusting) as client:
            assert client.request(m.stateless("tools/list", 0), headers).status == 200

    def limit_memory(self, mebibytes):
        untouched = self.mebibytes("VmData") - self.mebibytes("RssAnon")  # thread stacks, for the most part
        self.process.rlimit(psutil.RLIMIT_DATA, (int((mebibytes + untouched) * MIB),) * 2)

    async def open_connection(self):
        return await Connection.open(self.port, self._trusting)

    def _own(self, process):
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def start_server(self):
        command = [sys.executable, "-m", "tests.reliability.server", str(self._server_port), self.ledger.path]
        command += self._certificate
        self.server = self._own(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert self.server.stdout.readline() == b"listening\n"

    def load(self, mix=None, **options):
        return Load(self.open_connection, self.ledger, mix or self.mix, **options)

    def metric(self, name, **labels):
        return sum(sample.value for sample in self.samples(name) if labels.items() <= sample.labels.items())

    def samples(self, name):
        """Parses no more than it must: a scrape at the label cap is megabytes."""
        lines = (line for line in self.sidecar.metrics_text().splitlines(keepends=True) if line.startswith(name + "{"))
        return [sample for family in text_string_to_metric_families("".join(lines)) for sample in family.samples]

    def mebibytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def has_counted(self, load):
        started = self.metric("mcp_tool_started_total")
        return started == self.metric("mcp_tool_finished_total") + self.metric("mcp_tool_rejected_total") == load.done

    def events(self):
        """Stops the sidecar, and reads all that it wrote."""
        assert self.sidecar.stop() == 0, "".join(self.sidecar.stderr[-20:])
        self.log_reader.wait(PATIENCE)
        with self._events.open("rb") as lines:
            yield from map(msgspec.json.Decoder(Event).decode, lines)

    def endings(self, load):
        """By serial number, each call's terminal event, or None if it never started. Checks that there is just one."""
        endings, open_calls, seen = [None] * len(load.kinds), {}, {}
        for event in self.events():
            if event.event == "tool.started" and "." in event.rpc_id:
                serial = int(event.rpc_id.partition(".")[0])
                assert (endings[serial], event.tool) == (None, load.kinds[serial]), event
                endings[serial], open_calls[event.call_id] = "open", (serial, event.trace_id)
            elif event.event in ENDINGS and event.tool in script.MIX | script.FAULTY:
                serial, trace_id = open_calls.pop(event.call_id)
                assert event.trace_id == trace_id, event
                ending = (event.event, event.outcome, event.reason)
                endings[serial] = seen.setdefault(ending, ending)
        assert not open_calls
        return endings

    def check_each_ran_once(self, load):
        for serial, kind in enumerate(load.kinds):
            steps = script.STEPS.get(kind, 1)
            assert self.ledger.of(serial) == [1] * steps + [0] * (script.MOST_STEPS - steps), (serial, kind)

    def check_metrics(self, load):
        expected, counted = Counter(), Counter()
        for kind, calls in Counter(load.kinds).items():
            event, outcome, reason = (script.MIX | script.FAULTY)[kind][1]
            expected[event, kind, outcome, reason] = calls
        for event in ("tool.finished", "tool.rejected"):
            for sample in self.samples(f"mcp_{event.replace('.', '_')}_total"):
                counted[event, *map(sample.labels.get, ("tool", "outcome", "reason"))] += sample.value
        assert +counted == expected

    def check_events(self, load, excused=()):
        expected = script.MIX | script.FAULTY
        pairs = zip(load.kinds, self.endings(load), strict=True)
        wrong = Counter((kind, ending) for kind, ending in pairs if ending != expected[kind][1])
        assert wrong.keys() <= set(excused), wrong
