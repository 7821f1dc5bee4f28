"""What load runs and sweeps showed."""
