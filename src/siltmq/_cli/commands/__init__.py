"""A module or a package for each command, under its name."""
