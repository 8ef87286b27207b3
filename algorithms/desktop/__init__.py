"""What only QGIS's window has: the menu, the manual and our own fields. Imported only when there is a window."""
