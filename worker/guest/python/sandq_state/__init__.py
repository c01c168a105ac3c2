"""Saves and loads the variables of a Python session. guest/save_frames.h has the protocol.

The state is a row of pickles with one memo, so that shared objects stay shared. Each is a record
(name, kind, value), and None ends them. A pickle names the functions in rebuild.py, so a change to
those is a change to the format.
"""
