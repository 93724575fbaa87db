"""Read files. Libraries parse them; finding the table inside is done here."""
