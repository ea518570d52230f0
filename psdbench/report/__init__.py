"""Pictures of runs, and the HTML report that gathers them."""
