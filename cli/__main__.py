"""`python -m fiberscope.cli`."""

from fiberscope.cli import main

main()
