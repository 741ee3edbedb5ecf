"""How far groups have read: committing, showing, resetting and expiring that."""
