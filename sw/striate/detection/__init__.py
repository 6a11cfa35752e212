"""Finding every object in an image, and scoring the results."""
