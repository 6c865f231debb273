"""Writing a workspace's results for other programs, a module for each kind of file."""
