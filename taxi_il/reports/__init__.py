"""Tables, plots, animations and the HTML report."""
