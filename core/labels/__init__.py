"""Labels as append-only events: their store, tallies, import and export."""
