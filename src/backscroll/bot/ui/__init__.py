"""Message rendering, keyboards, command menus and translations."""
