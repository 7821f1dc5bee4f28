"""`tailgate run`: a command, a collector of its own, and then the gate."""
