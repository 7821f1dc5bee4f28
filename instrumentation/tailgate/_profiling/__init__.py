"""Python stacks, sampled while a span is past its budget."""
