"""Showing tables in a terminal, as HTML and as Markdown. `report.tables` decides what they hold."""
