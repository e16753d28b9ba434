"""The fuzzing targets on seeded mutations of their examples, and on each input that once broke one."""

import random

import pytest
from support.fuzz_targets import NEXT, REPEAT, TARGETS, WORDS

pytestmark = pytest.mark.slow

FOUND = {
    "a path that is a number": ("option_values", "1e400"),
    "a key that is not UTF-8": ("option_values", '{"a": {"ab\udca7olute": 1}}'),
    "a word that is not UTF-8": ("option_values", '{"data": "a", "checks": ["co\udc9ct"]}'),
    "a value that is nested deeply": ("option_values", f"{REPEAT}[[[[[[[[{REPEAT}"),
    "a source that is nested deeply": ("source", f'{{"a": {REPEAT}[[[[[[[[{REPEAT}'),
    "a secret before a letter that is not ASCII": ("variables", f"mysql://u:${{VALUE}}é{NEXT}a"),
}
_SLOW = ("amounts", "dates")  # each input is a query


def mutated(example, rng):
    for _ in range(rng.randrange(1, 4)):
        start = rng.randrange(len(example) + 1)
        put = rng.choice([b"", example[rng.randrange(start + 1) :][:6], rng.choice(WORDS)])
        example = example[:start] + put + example[start + rng.randrange(3) :]
    return example


@pytest.mark.parametrize("name", TARGETS)
def test_only_a_tieout_error_escapes(name):
    (run, examples), rng = TARGETS[name], random.Random(name)
    for data in examples + [mutated(rng.choice(examples), rng) for _ in range(10 if name in _SLOW else 300)]:
        run(data)


@pytest.mark.parametrize(("name", "data"), FOUND.values(), ids=FOUND)
def test_what_fuzzing_has_found(name, data):
    TARGETS[name][0](data.encode(errors="surrogateescape"))
