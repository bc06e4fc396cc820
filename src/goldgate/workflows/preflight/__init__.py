"""One round trip through a live service, to learn before a demo or a release that it works."""
