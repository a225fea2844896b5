"""XForms, and XLSForms, which pyxform turns into XForms. Both are read from the XForm, so they cannot disagree."""
