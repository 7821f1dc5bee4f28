"""A matrix of variants: what they are, and running them in turn against a load target."""
