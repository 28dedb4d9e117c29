"""Figures of results. Matplotlib and Bokeh are imported only when one is drawn."""
