"""One smooth population: any single-peaked margins, joined by a few Gaussian traits."""
