"""What the docks ask of the engine: small, quick answers about the ground in view."""
