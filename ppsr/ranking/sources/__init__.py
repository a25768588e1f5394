"""The sources of a list, one to a file. `base.Source` is what each of them provides."""
