"""Outside formats, a module for each."""
