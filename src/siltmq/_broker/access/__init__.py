"""Tenants, users and their rights: who a client is, and what it may do.

It imports nothing here, so that the catalog can use `names` and `state`.
"""
