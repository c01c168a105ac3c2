import math


def totients(limit: int) -> list[int]:
    """For each number up to the limit, count the smaller ones that share no factor with it."""
    counts = list(range(limit + 1))
    for prime in range(2, limit + 1):
        if counts[prime] == prime:
            for multiple in range(prime, limit + 1, prime):
                counts[multiple] -= counts[multiple] // prime
    return counts


table = totients(1000)
assert table[1:11] == [1, 1, 2, 2, 4, 2, 6, 4, 6, 4]
for number in (97, 360, 1000):
    assert table[number] == sum(math.gcd(number, each) == 1 for each in range(number))
