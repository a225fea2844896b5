"""One module for each tool. Each sets `TOOL`. The command line imports them all, so they import no large library."""
