"""The steps of the commonest mixtures for the compiled loop. A family need not have any."""
