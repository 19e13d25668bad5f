"""The built-in models, in the form that the EM loop fits."""
