"""The fitted model: a recipe, a regressor and its calibration, and the file that holds them."""
