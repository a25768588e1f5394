"""A recommender's part in a federation. It idles until the recommender joins one."""
