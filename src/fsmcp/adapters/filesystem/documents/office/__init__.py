"""Texts and slide decks. anydoc reads them, and what it would leave out is first written into a copy as text."""
