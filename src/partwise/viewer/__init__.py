"""`view` and `annotate`: pages in the browser, and the loopback server behind them."""
