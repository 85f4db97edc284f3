"""Recipes that turn plots or map cells into what a model reads."""
