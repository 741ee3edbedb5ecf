"""The requests of mqadmin and other tools."""
