"""The messages of the protocol, with only the fields that the broker reads or writes."""
