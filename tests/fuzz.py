"""Fuzz a parser with atheris: fuzz.py TARGET [libFuzzer's options]. A failing input is saved in the working folder."""

import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["tieout"], enable_loader_override=False):
    from support.fuzz_targets import TARGETS, WORDS


def main():
    program, name, *options = sys.argv + [""] * (len(sys.argv) < 2)
    if name not in TARGETS:
        sys.exit(f"{__doc__}\nThe targets are: {', '.join(TARGETS)}")
    run, examples = TARGETS[name]
    defaults = ["-max_total_time=60", "-max_len=600", "-timeout=10", f"-artifact_prefix={Path.cwd()}/"]
    with TemporaryDirectory(prefix="fuzz-") as folder, chdir(folder):
        Path("corpus").mkdir()
        for number, example in enumerate(examples):
            Path("corpus", str(number)).write_bytes(example)
        Path("words").write_text("".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in WORDS))
        atheris.Setup([program, "-dict=words", *defaults, *options, "corpus"], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
