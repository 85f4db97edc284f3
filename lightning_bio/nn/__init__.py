"""Plain torch modules. Nothing here knows about Lightning."""
