"""How well `kssl.curation` and `keras-ssl explore` work."""
