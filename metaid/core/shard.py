"""Shards: part I of N of a stage's work, with I counted from 1."""

Shard = tuple[int, int]
WHOLE: Shard = (1, 1)


def owns(shard: Shard, number: int) -> bool:
    """Whether a task, counted from 0, falls to a shard when tasks are dealt out in turn."""
    return number % shard[1] == shard[0] - 1
