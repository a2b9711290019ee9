"""Label sheets, as spreadsheets save them."""
