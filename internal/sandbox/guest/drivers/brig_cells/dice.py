"""Gives each copy of a restored interpreter random numbers of its own."""

from __future__ import annotations

import gc
import os
import sys
from functools import wraps
from weakref import WeakValueDictionary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# NumPy draws 128 bits where it is given no seed. A seed that somebody chose is taken to be shorter than this.
CHOSEN_BITS = 96

# The random.Random objects that the system seeded, by id. Their state does not show it.
unseeded: WeakValueDictionary[int, Any] = WeakValueDictionary()
# How often NumPy has asked the system for a seed, since it made its shared generator.
numpy_seeds = 0


def watch(generator: Any) -> None:
    """Keeps track of how each instance of random.Random is seeded."""
    plain_seed, plain_setstate = generator.seed, generator.setstate

    @wraps(plain_seed)
    def seed(self: Any, a: object = None, version: int = 2) -> None:
        plain_seed(self, a, version)
        if a is None:
            unseeded[id(self)] = self
        else:
            unseeded.pop(id(self), None)

    @wraps(plain_setstate)
    def setstate(self: Any, state: object) -> None:
        plain_setstate(self, state)
        unseeded.pop(id(self), None)

    generator.seed, generator.setstate = seed, setstate


def watch_numpy(module: Any) -> None:
    """Counts the seeds, which spares most forks a search through all objects."""
    plain = module.randbits

    def randbits(count: int) -> Any:
        global numpy_seeds
        numpy_seeds += 1
        return plain(count)

    module.randbits = randbits


def reseed() -> None:
    """Reseeds each library's shared generator, and the other generators that were given no seed."""
    loaded: Any = sys.modules.get
    if ssl := loaded("_ssl"):
        ssl.RAND_add(os.urandom(48), 48)
    if hasattr(random := loaded("random"), "SystemRandom"):
        random.seed()
        for generator in list(unseeded.values()):
            random.Random.seed(generator)
    if tempfile := loaded("tempfile"):
        tempfile._name_sequence = None
    if hasattr(torch := loaded("torch"), "default_generator"):
        torch.default_generator.seed()
    if numpy_random := loaded("numpy.random"):
        reseed_numpy(numpy_random)


def reseed_numpy(random: Any) -> None:
    global numpy_seeds
    before = numpy_seeds
    random.seed()
    counting, numpy_seeds = numpy_seeds > before, before
    if counting and before == 0 or not hasattr(random, "BitGenerator"):
        return
    kinds = set(random.BitGenerator.__subclasses__())
    for bits in [o for o in gc.get_objects() if type(o) in kinds]:
        entropy = getattr(bits._seed_seq, "entropy", None)
        if isinstance(entropy, int) and entropy.bit_length() > CHOSEN_BITS:
            bits.state = type(bits)().state
