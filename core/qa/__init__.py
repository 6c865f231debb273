"""The quality assessment of a batch. It knows no workspace."""
