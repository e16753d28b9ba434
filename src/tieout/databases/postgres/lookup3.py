"""PostgreSQL's seeded hash, which is Bob Jenkins's lookup3, worked out for many values at once.

Where this differs from a server's, as on a big-endian machine or for the seed 0, rows only seem to differ.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint64]
State = NDArray[np.uint32]  # three lines, with a place in each for every value
_START = 0x9E3779B9 + 3923095
_BLOCK = 12
# For each length of a text's end, its bytes within a block.
_MASKS = (np.tri(_BLOCK, k=-1) * 255).astype(np.uint8).view("<u4")


def of_numbers(numbers: ArrayLike, seeds: Words) -> Words:
    """hashint4extended(number, seed)"""
    state = _seeded(np.uint32(4), seeds)
    state[0] += np.asarray(numbers, np.uint32)
    return _finished(state)


def of_texts(texts: memoryview, starts: NDArray[np.int32], lengths: NDArray[np.int32], seed: int) -> Words:
    """hashtextextended(text, seed)"""
    data = b"".join([texts, bytes(_BLOCK)])
    blocks = np.ndarray(len(data) - _BLOCK + 1, f"V{_BLOCK}", data, strides=(1,))
    # With the longest first, the texts that have a further block are always at the front.
    counts = lengths // _BLOCK
    order = np.argsort(~counts.astype(np.min_scalar_type(counts.max())), kind="stable")
    lengths, places = lengths[order], starts[order].astype(np.intp)
    state = _seeded(lengths.astype(np.uint32), np.full(len(starts), seed, np.uint64))
    for longer in len(starts) - np.cumsum(np.bincount(counts))[:-1]:
        state[:, :longer] += blocks[places[:longer]].view("<u4").reshape(-1, 3).T
        _mix(state[:, :longer])
        places[:longer] += _BLOCK
    ends = blocks[places].view("<u4").reshape(-1, 3) & _MASKS.take(lengths % _BLOCK, axis=0)
    ends[:, 2] <<= 8
    state += ends.T
    hashes = np.empty(len(starts), np.uint64)
    hashes[order] = _finished(state)
    return hashes


def _seeded(lengths: NDArray[np.uint32] | np.uint32, seeds: Words) -> State:
    state = np.zeros((3, len(seeds)), np.uint32)
    state[0], state[1] = seeds >> 32, seeds
    state += lengths + np.uint32(_START)
    _mix(state)
    return state


def _mix(state: State) -> None:
    a, b, c = state
    for bits in (4, 6, 8, 16, 19, 4):
        a -= c
        a ^= c << bits | c >> 32 - bits
        c += b
        a, b, c = b, c, a


def _finished(state: State) -> Words:
    a, b, c = state
    for bits in (14, 11, 25, 16, 4, 14, 24):
        c ^= b
        c -= b << bits | b >> 32 - bits
        a, b, c = b, c, a
    hashes: Words = state[1].astype(np.uint64) << 32 | state[2]
    return hashes
