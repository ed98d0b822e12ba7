"""The regions on the CPU. Each module is the twin of the CUDA source of its name, which gives the method.

Invariant: every tie falls as in a warp, so both devices find the same matching. The queue therefore keeps its
column for each lane, and each step knows which lane would have taken it.
"""
