"""How many faults the selections miss in the user's own spectra, and what that implies."""
