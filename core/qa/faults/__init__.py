"""Our own selection: a score and a name for each reduction fault."""
