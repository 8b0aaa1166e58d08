# One folder per module, in dependency order.
