"""Fetches the libraries that pip's build of Lockstep needs, and lays out those that the wheel carries."""
