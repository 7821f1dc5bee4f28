"""The store's file, and the files beside it."""
