"""The command line's side of a load run: its options, and its report."""
