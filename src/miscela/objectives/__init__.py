"""What EM maximises: the built-in models, in the form that the loop fits."""
