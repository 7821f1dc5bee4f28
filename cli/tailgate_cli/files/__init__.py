"""Moves traces and scores between files and a store."""
