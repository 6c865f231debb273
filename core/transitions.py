"""Rest wavelengths (vacuum Å) of the lines that absorb quasars' light."""

LYA = 1215.67
LYB = 1025.72
LYMAN_LIMIT = 911.75
DOUBLETS = {"CIV": (1548.20, 1550.78), "SiIV": (1393.76, 1402.77), "MgII": (2796.35, 2803.53)}

QUASAR_REDSHIFTS = 2.1, 3.5  # between which a quasar gets a continuum
