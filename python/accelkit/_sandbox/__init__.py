"""Workers that are not trusted: what they may reach, and what is believed of them."""
