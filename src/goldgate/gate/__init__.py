"""The policy that asks for trials, and the rules that turn their marks into a verdict."""
