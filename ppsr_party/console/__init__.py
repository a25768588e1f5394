"""What every party's console is built from."""
