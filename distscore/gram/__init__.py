"""Gram sums of sample sets, and the stages that compute them a block at a time.

`arguments` turns what users pass into `samples`. A `survey` checks and weighs each side, `median` settles the
bandwidth, and `pairs` sums the kernel directly; `tables` does so for each two `groups` of rows. `linear` holds the
exact methods that are faster, and `summation` assembles the stages of the one that suits. `sums` gives the Gram sums
of two sides from that, and `sampled` estimates them from random pairs.
"""
