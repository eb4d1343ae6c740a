"""The docks, the menu and the options page. They show what the engine computes."""
