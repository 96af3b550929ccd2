"""`%load_ext nbflow`: the `%%task` and `%nbflow` magics, and widgets."""
