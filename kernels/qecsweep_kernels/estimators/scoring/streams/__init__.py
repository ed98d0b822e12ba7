"""Counts of a circuit that is too long to write out. Every pass of its loop is alike, so short copies serve.

`tape` lays a shot's detectors out in time, `repetition` checks that a copy stands for the whole, and `draws`
writes the tape. `plan` cuts a long `model` into windows, and `stream` runs them along the tape.
"""
