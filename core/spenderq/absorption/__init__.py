"""What lies beneath a continuum: the forest, troughs, damped systems and doublets."""
