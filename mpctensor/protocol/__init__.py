"""Three-party protocols on shares.

A value `x` is shared as `x = m - a - b`. P0 holds `(a, b)`, P1 holds `(m, a)` and P2 holds `(m, b)`.
A party's *view* is `m` at P1 and P2, and `r = a + b` at P0. Bits are shared the same way with XOR.
All three parties run the same coroutine, and reach the same `await`s in the same order.
What P0 sends is read in the same step, and what P1 or P2 sends in the next round. So each stream is read
in the order in which it was written, however many tasks share it.
"""
