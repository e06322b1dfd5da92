"""The photos that a server keeps beside a model. Forgetting reaches them, so they lie below the workspace."""
