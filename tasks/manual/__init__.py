"""The parts of `pixi run docs`. `names` finds what is public, `reference` and `pages` write Markdown for Sphinx."""
