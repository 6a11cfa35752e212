"""Reading images, and drawing synthetic ones."""
