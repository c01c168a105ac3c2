import itertools
import random


def pack(items: list[str]) -> list[tuple[str, int]]:
    return [(item, len(list(run))) for item, run in itertools.groupby(items)]


def unpack(runs: list[tuple[str, int]]) -> list[str]:
    return [item for item, length in runs for _ in range(length)]


assert pack([]) == []
assert pack(list("aabccc")) == [("a", 2), ("b", 1), ("c", 3)]
dice = random.Random(1)
for _ in range(20):
    sample = dice.choices("ab", k=dice.randrange(40))
    assert unpack(pack(sample)) == sample
