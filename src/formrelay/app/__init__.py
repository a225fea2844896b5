"""What a caller may do, with one module or package for each noun.

Access checks and the steps of each operation belong here. The API, the console and OpenRosa are thin layers over this
package, so nothing here knows HTTP. SQL belongs in `store`, and sending in `delivery`.
"""
