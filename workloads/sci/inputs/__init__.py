"""What users bring: FCIDUMP files, and geometries with their integrals."""
