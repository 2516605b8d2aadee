"""`python -m tests.reliability.fuzz TARGET [libFuzzer's arguments]`. Given a file, it runs just that input.

A target is a module with `check(data)`, `SEEDS` to start from and `WORDS` to mutate with.
"""

import importlib
import os
import random
import sys
from pathlib import Path

TOOLS = Path(__file__).parents[3] / ".tools"
sys.path.append(str(TOOLS / f"atheris-{sys.implementation.cache_tag}"))
atheris = importlib.import_module("atheris")


def mutator(target):
    """Half of the time, a target's own `mutated(data, random)` keeps the input well-formed."""

    def mutate(data, longest, seed):
        if seed % 2 and hasattr(target, "mutated"):
            return target.mutated(data, random.Random(seed))[:longest]
        return atheris.Mutate(data, longest)

    return mutate


def main(name, *arguments):
    with atheris.instrument_imports(include=["mcp_sidecar"]):
        target = importlib.import_module(f"tests.reliability.fuzz.{name}")
    work = Path(os.environ.get("FUZZ_DIR", TOOLS / "fuzz")) / name
    (work / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (work / "corpus" / f"seed-{number}").write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
    (work / "words").write_text("".join(f'"{word}"\n' for word in words))
    options = [f"-dict={work}/words", f"-artifact_prefix={work}/", "-max_len=1024", "-len_control=0", "-timeout=20"]
    corpus = [str(work / "corpus")] if all(argument.startswith("-") for argument in arguments) else []
    atheris.Setup([name, *options, *arguments, *corpus], target.check, custom_mutator=mutator(target))
    atheris.Fuzz()


main(*sys.argv[1:])
