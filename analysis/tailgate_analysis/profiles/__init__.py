"""Where the time goes by call path: in spans, and in sampled Python stacks."""
