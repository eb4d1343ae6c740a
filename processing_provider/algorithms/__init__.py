"""One module for each algorithm. The provider lists whatever is here."""
