"""Collects evidence, each part on the node that has it, and judges nothing."""
