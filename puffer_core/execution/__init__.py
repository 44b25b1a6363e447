"""How a change is carried out: the driver, its transaction and budget, and the runners."""
