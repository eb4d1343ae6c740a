"""The compare dock: one piece of ground in several panes, sharpened as the view moves."""
