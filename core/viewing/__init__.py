"""What a viewer of spectra computes, apart from how it is drawn."""
