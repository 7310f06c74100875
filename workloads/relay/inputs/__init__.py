"""From circuits, generated codes and detector error models to the matrices that are decoded."""
