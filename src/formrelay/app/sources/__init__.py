"""Sources as an owner manages them, and what one round does: with the form's versions, and with each record."""
