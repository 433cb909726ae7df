"""All that knows a released format before today's. Only the loaders import it."""
