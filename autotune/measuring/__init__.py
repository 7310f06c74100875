"""Taking samples on a team of workers, and pooling them."""
