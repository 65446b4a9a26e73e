"""The folds that R samples after ``set.seed``, so that results from R are reproducible."""

from collections.abc import Iterator

import numpy as np

from ridgeformula.arrays import IntArray

MT_STATE_WORDS = 624  # A linear congruential generator (LCG) fills the Mersenne Twister's state.
LCG_BURN_IN_WORDS = 51  # This many LCG outputs are discarded first.


def generate_r_folds(seed: int, row_count: int, fold_count: int) -> Iterator[IntArray]:
    """Yield successive ``sample(rep(seq(fold_count), length = row_count))``, indexed from 0."""
    random_words = _generate_16_bit_words(seed)
    while True:
        remaining_rows = list(range(row_count))
        permutation = []
        while remaining_rows:
            sampled_index = _sample_integer(len(remaining_rows), random_words)
            permutation.append(remaining_rows[sampled_index])
            remaining_rows[sampled_index] = remaining_rows[-1]
            remaining_rows.pop()
        yield np.array(permutation) % fold_count


def _generate_16_bit_words(seed: int) -> Iterator[int]:
    """Yield the top 16 bits of each output of a Mersenne Twister that is seeded as in R."""
    lcg_outputs = [seed % 2**32]
    for _ in range(LCG_BURN_IN_WORDS + MT_STATE_WORDS):
        lcg_outputs.append((69069 * lcg_outputs[-1] + 1) % 2**32)
    bit_generator = np.random.MT19937()
    state_words = np.array(lcg_outputs[-MT_STATE_WORDS:], dtype=np.uint32)
    bit_generator.state = {
        "bit_generator": "MT19937",
        "state": {"key": state_words, "pos": MT_STATE_WORDS},
    }
    while True:
        yield from (bit_generator.random_raw(4096) >> 16).tolist()


def _sample_integer(upper_bound: int, random_words: Iterator[int]) -> int:
    """Sample a uniform integer below ``upper_bound``, by rejection from the next power of two."""
    bit_count = (upper_bound - 1).bit_length()
    while True:
        candidate = 0
        for _ in range(bit_count // 16 + 1):
            candidate = candidate << 16 | next(random_words)
        if (candidate := candidate % (1 << bit_count)) < upper_bound:
            return candidate
