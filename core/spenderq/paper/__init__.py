"""The SpenderQ paper's own network, losses and published weights."""
