PAIRS = {")": "(", "]": "[", "}": "{"}


def deepest_nesting(text: str) -> int | None:
    """Return how deep the brackets go, or None if they do not match."""
    open_ones, deepest = [], 0
    for character in text:
        if character in PAIRS.values():
            open_ones.append(character)
            deepest = max(deepest, len(open_ones))
        elif character in PAIRS and (not open_ones or open_ones.pop() != PAIRS[character]):
            return None
    return None if open_ones else deepest


assert deepest_nesting("") == 0
assert deepest_nesting("f(a[1], {2: (3)})") == 3
assert deepest_nesting("(]") is None
assert deepest_nesting("((") is None
assert deepest_nesting("(" * 200 + ")" * 200) == 200
