"""What a caller may do, one module per noun. The API, the console and OpenRosa are thin layers over this."""
