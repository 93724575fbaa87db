"""The generator of tables, and the fit of the jury's weights to them."""
