"""SwinIR, and the image-restoration networks that keep its frame and replace its blocks."""
