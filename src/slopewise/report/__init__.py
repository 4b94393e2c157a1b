"""Rendering: text, figures and files, from one neutral description of tables and curves."""
