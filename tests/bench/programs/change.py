def ways_to_pay(amount: int, coins: list[int]) -> int:
    """Count the handfuls of coins that make the amount."""
    ways = [1] + [0] * amount
    for coin in coins:
        for total in range(coin, amount + 1):
            ways[total] += ways[total - coin]
    return ways[amount]


assert ways_to_pay(0, []) == 1
assert ways_to_pay(3, [2]) == 0
assert ways_to_pay(5, [1, 2, 5]) == 4
assert ways_to_pay(100, [1, 5, 10, 25, 50]) == 292
