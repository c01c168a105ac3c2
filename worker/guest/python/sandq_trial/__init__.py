"""Tries a list of imports out, to find how many of them a fork server can load unnoticed."""
