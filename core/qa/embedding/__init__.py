"""The QA paper's selection: a UMAP of the flux, and its small isolated groups."""
