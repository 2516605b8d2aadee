"""A stdio server that does as its tool's name says. `old` knows only the handshake; `brittle` dies on anything else."""

import json
import os
import subprocess
import sys
import threading
import time

MODE = sys.argv[1] if len(sys.argv) > 1 else "new"
lock, heard = threading.Lock(), []


def write(data):
    with lock:
        sys.stdout.buffer.write(
            data if isinstance(data, bytes) else json.dumps({"jsonrpc": "2.0"} | data).encode() + b"\n"
        )
        sys.stdout.buffer.flush()


def call(message, name, arguments, meta):
    if name == "crash":
        os._exit(3)
    if name == "hang":
        return None
    if name == "noisy":
        write(b"Listening with sk-" + os.environ["SERVICE_API_KEY"].encode() + b'\n{"level": "info"}\n\n')
        for part in (
            "key is ",
            os.environ["SERVICE_API_KEY"][:9],
            os.environ["SERVICE_API_KEY"][9:] + "\n",
            "log\n" * 100_000,
        ):
            sys.stderr.write(part)
            sys.stderr.flush()
            time.sleep(0.02)
    if name == "progress":
        write(
            {
                "method": "notifications/progress",
                "params": {"progressToken": meta["progressToken"], "progress": arguments["n"]},
            }
        )
        time.sleep(0.3)
    if name == "ask":
        write({"id": "q", "method": "elicitation/create", "params": {"message": "?"}})
        while not any(each.get("id") == "q" for each in heard):
            time.sleep(0.01)
    if name == "announce":
        for listen in [each for each in heard if each.get("method") == "subscriptions/listen"] or [None]:
            meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": listen["id"]}} if listen else {}
            write({"method": "notifications/tools/list_changed", "params": meta})
    seen = {"pid": os.getpid(), "message": message, "methods": [each.get("method") for each in heard]}
    seen["settings"] = [name for name in os.environ if name.startswith("MCP_SIDECAR_")]
    if name == "flood":
        seen["flood"] = "x" * arguments["size"]
    if name == "orphan":
        seen["orphan"] = int(subprocess.check_output(["sh", "-c", "sleep 0.2 >/dev/null & echo $!"]))
    if name == "spawn":
        seen["grandchild"] = subprocess.Popen(["sh", "-c", "trap '' TERM; while :; do sleep 1; done"]).pid
    return {"content": [{"type": "text", "text": "ok"}], "structuredContent": seen}


def answer(message):
    method, params = message["method"], message.get("params", {})
    if MODE == "strict" and "_meta" in params:
        write({"id": message["id"], "error": {"code": -32602, "message": "Unrecognized key: _meta"}})
        return
    if method == "initialize":
        result = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {},
            "serverInfo": {"name": "c", "version": "1"},
        }
    elif method == "server/discover" and MODE == "new":
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {}}
    elif method == "tools/call":
        result = call(message, params["name"], params.get("arguments"), params.get("_meta"))
    elif method == "subscriptions/listen":
        result = None
    elif MODE == "brittle":
        os._exit(1)
    else:
        write({"id": message["id"], "error": {"code": -32601, "message": "Method not found"}})
        return
    if result is not None:
        write({"id": message["id"], "result": result})


for line in sys.stdin.buffer:
    heard.append(json.loads(line))
    if "method" in heard[-1] and "id" in heard[-1]:
        threading.Thread(target=answer, args=(heard[-1],)).start()
if MODE == "stubborn":
    time.sleep(600)
