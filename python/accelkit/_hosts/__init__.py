"""Workers on other hosts, through one agent on each."""
