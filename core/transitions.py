"""Rest wavelengths (vacuum Å) of the lines that absorb quasars' light."""

LYA = 1215.67
LYB = 1025.72
LYMAN_LIMIT = 911.75
DOUBLETS = {"CIV": (1548.20, 1550.78), "SiIV": (1393.76, 1402.77), "MgII": (2796.35, 2803.53)}

# The lines of a BAL's outflow, with their rough depths relative to C IV's: in every BAL, ...
HIGH_LINES = {
    **{1549.5: 1.0, 1402.8: 0.3, 1393.8: 0.3, 1240.1: 1.0, LYA: 0.5, 1175.7: 0.05, 1128.0: 0.05},
    **{1118.0: 0.05, 1073.0: 0.05, 1062.7: 0.05, 1037.6: 0.6, 1031.9: 0.6, LYB: 0.1, 989.8: 0.1},
    **{977.0: 0.3, 972.5: 0.05, 949.7: 0.05, 944.5: 0.1, 933.4: 0.1},
}
# ... also in a LoBAL, relative to Mg II's (Mg II, Al III, C II), ...
LOW_LINES = {2799.1: 1.0, 1858.8: 0.8, 1335.3: 0.6}
# ... and also in a FeLoBAL, relative to Fe II's multiplet UV1 (Fe II, and Fe III near 1900).
IRON_LINES = {
    **{2750.0: 0.4, 2626.0: 0.3, 2600.2: 0.6, 2586.7: 0.3, 2400.0: 0.3, 2382.8: 0.6, 2344.2: 0.5},
    **{1914.1: 0.15, 1895.5: 0.15, 1630.0: 0.15, 1608.5: 0.3},
}

QUASAR_REDSHIFTS = 0.5, 5.0  # between which a quasar gets a continuum
