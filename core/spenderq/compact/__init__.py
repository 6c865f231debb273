"""The default network, which follows the paper's idea at a fraction of its cost."""
