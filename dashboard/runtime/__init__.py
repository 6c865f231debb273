"""What every screen shares: the visitor, the frame, the theme and the channel to the page."""
