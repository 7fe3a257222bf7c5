"""Secret permutations: oblivious shuffling, and sorting by shuffle and quicksort."""

from dataclasses import dataclass

import numpy as np

from mpctensor.protocol.arithmetic import reshare
from mpctensor.protocol.boolean import open_bits
from mpctensor.protocol.comparison import is_negative
from mpctensor.protocol.party import Party
from mpctensor.protocol.scheduler import next_round
from mpctensor.protocol.shares import Shared, Summand
from mpctensor.ring import arithmetic as ring
from mpctensor.ring.words import Words

_PAIRS = ((1, 2), (0, 1), (0, 2))
# Groups this small are ranked by comparing all pairs, which cuts off quicksort's long tail of rounds.
_SMALL_GROUP = 8


@dataclass
class Permutation:
    """Three shuffles, each known to two parties, and then a public order. All index flat rows."""

    shuffles: dict[tuple[int, int], Words]
    order: Words


def random_permutation(p: Party, groups: int, length: int) -> Permutation:
    """A uniform permutation of each of `groups` runs of `length` rows, which no party knows."""
    starts = np.arange(groups)[:, None] * length
    shuffles = {
        pair: (p.streams[sum(pair) - p.role].permutations(groups, length) + starts).ravel()
        for pair in _PAIRS
        if p.role in pair
    }
    return Permutation(shuffles, np.arange(groups * length))


def _reorder(rows: Words, order: Words, inverse: bool) -> Words:
    if not inverse:
        return rows.take(order, axis=0)
    out = np.empty_like(rows)
    out[order] = rows
    return out


async def permute(p: Party, permutation: Permutation, x: Shared, inverse: bool = False) -> Shared:
    """Reorder the first axis. Three rounds, five words.

    Two parties at a time hold summands and apply the shuffle that they know. Then one of them hands its
    summand to the third party, under a pad that it drew with the one who stays.
    """
    pairs = _PAIRS[::-1] if inverse else _PAIRS
    if inverse:
        x = x.map(lambda rows: _reorder(rows, permutation.order, inverse))
    # The higher party of the first pair holds m less its pad, and the lower one the other pad.
    part = ring.add(x.term, x.pad) if p.role == pairs[0][1] else ring.times(x.pad, -1)
    for pair, following in zip(pairs, (*pairs[1:], None), strict=True):
        if p.role in pair:
            part = _reorder(part, permutation.shuffles[pair], inverse)
        if following is None:
            break
        joins, leaves = 3 - sum(pair), 3 - sum(following)
        stays = sum(pair) - leaves
        if p.role == leaves:
            p.send(joins, ring.add(part, p.pad(stays, part.shape, part.dtype)), x.bits)
        elif p.role == stays:
            part = ring.subtract(part, p.pad(leaves, part.shape, part.dtype))
        if leaves:
            await next_round()
        if p.role == joins:
            part = p.receive(leaves, part, x.bits)
    x = await reshare(p, Summand(part if p.role in pairs[-1] else np.zeros_like(part), x.bits, three=True))
    return x if inverse else x.map(lambda rows: _reorder(rows, permutation.order, inverse))


def _spans(starts: Words, lengths: Words) -> Words:
    """`arange(start, start + length)` for each pair, joined."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths))


async def sorting_permutation(p: Party, keys: Shared, bits: int) -> Permutation:
    """The permutation that sorts each row of distinct `keys`, whose differences have `bits` signed bits.

    After a shuffle, distinct keys are in a uniformly random order whatever their values. So the results
    of comparing them can be opened, and the parties run quicksort, on all open groups at once.
    """
    groups, length = keys.shape
    permutation = random_permutation(p, groups, length)
    # A comparison reads only views, so only those are gathered.
    views = (await permute(p, permutation, keys.reshape((-1,)))).view()
    order = permutation.order
    starts, lengths = np.arange(groups) * length, np.full(groups, length)
    while lengths.max(initial=0) > 1:
        large = lengths > _SMALL_GROUP
        # Each member of a large group meets the group's first key. In a small group it meets all before it.
        pivots, counts = starts[large], lengths[large] - 1
        members = _spans(pivots + 1, counts)
        small, firsts = _spans(starts[~large], lengths[~large]), np.repeat(starts[~large], lengths[~large])
        later, earlier = np.repeat(small, small - firsts), _spans(firsts, small - firsts)
        left, right = order[np.concatenate([members, later])], order[np.concatenate([pivots.repeat(counts), earlier])]
        gaps = ring.subtract(views.take(left), views.take(right))
        difference = Shared(gaps, np.zeros(len(gaps), gaps.dtype), keys.bits)
        below, swapped = np.split(await open_bits(p, await is_negative(p, difference, bits)), [len(members)])

        ranks = np.bincount(np.where(swapped, earlier, later), minlength=len(order))
        order[firsts + ranks[small]] = order[small]
        lows = np.add.reduceat(below, np.cumsum(counts) - counts, dtype=np.int64) if len(pivots) else counts
        moved = order[members[below]], order[members[~below]], order[pivots]
        starts, lengths = np.concatenate([pivots, pivots + lows + 1]), np.concatenate([lows, counts - lows])
        order[np.concatenate([_spans(starts, lengths), pivots + lows])] = np.concatenate(moved)
    return permutation
