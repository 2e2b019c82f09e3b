"""Turns the routes in an app's OpenAPI file into tools."""
