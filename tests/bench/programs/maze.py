from collections import deque


def shortest_way(maze: list[str]) -> int:
    """Count the steps from the top left to the bottom right, or return -1."""
    floor = {(y, x) for y, row in enumerate(maze) for x, cell in enumerate(row) if cell == "."}
    steps, frontier = {(0, 0): 0}, deque([(0, 0)])
    while frontier:
        y, x = frontier.popleft()
        for near in ((y + 1, x), (y - 1, x), (y, x + 1), (y, x - 1)):
            if near in floor and near not in steps:
                steps[near] = steps[y, x] + 1
                frontier.append(near)
    return steps.get((len(maze) - 1, len(maze[0]) - 1), -1)


assert shortest_way(["."]) == 0
assert shortest_way([".#", "#."]) == -1
assert shortest_way([".#...", ".#.#.", "...#."]) == 10
assert shortest_way(["." * 15] * 15) == 28
