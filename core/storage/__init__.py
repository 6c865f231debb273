"""The files of a workspace: a result for each batch, and their index."""
