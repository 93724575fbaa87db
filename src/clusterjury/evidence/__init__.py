"""How far a clustering can be trusted, whichever method made it."""
