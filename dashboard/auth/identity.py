"""Who is behind the page being built."""

import panel as pn

# The gate writes the visitor on each request that it lets in: a name, or "" for a token's holder.
VISITOR = "fiberscope_visitor"


def signed_in_user() -> str | None:
    """The name that an account or OAuth vouches for; None when access is by token."""
    context = pn.state.curdoc and pn.state.curdoc.session_context
    return getattr(getattr(context, "request", None), VISITOR, None) or None
