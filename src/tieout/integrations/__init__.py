"""Thin shells over the API, for the tools that people work in. Each loads its libraries only when it is used."""
