"""What every section is built from."""
