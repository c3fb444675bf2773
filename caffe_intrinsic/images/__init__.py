"""Image and video I/O. Inside the package, an image is (H, W, 3) float32 in linear sRGB."""
