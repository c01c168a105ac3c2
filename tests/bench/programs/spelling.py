def edits_between(one: str, other: str) -> int:
    """Count the insertions, deletions and replacements that turn one word into the other."""
    above = list(range(len(other) + 1))
    for row, letter in enumerate(one, 1):
        costs = [row]
        for column, rival in enumerate(other):
            replace = above[column] + (letter != rival)
            costs.append(min(replace, above[column + 1] + 1, costs[column] + 1))
        above = costs
    return above[-1]


assert edits_between("", "abc") == 3
assert edits_between("queue", "queue") == 0
assert edits_between("broker", "worker") == 3
assert edits_between("ab" * 10, "ba" * 10) == 2
