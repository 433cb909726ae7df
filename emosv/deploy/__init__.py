"""A packed model or a bare encoder in use."""
