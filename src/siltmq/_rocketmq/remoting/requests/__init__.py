"""One file for each request, or small family of them."""
