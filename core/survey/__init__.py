"""What spans batches: rates, comparisons of releases, and maps of many tiles."""
