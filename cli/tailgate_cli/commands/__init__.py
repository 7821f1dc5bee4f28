"""The commands. Each imports the heavy packages inside its function, so that help is quick."""
