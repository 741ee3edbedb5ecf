"""What ShareFetch and ShareAcknowledge have in common."""
