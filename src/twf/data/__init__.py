"""Reading images and labels, however they are stored."""
