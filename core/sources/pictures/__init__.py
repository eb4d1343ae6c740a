"""Folders of plain pictures, with a subfolder for each class, as the papers train and test on."""
