"""One module or package for each type of destination. Each has a `TYPE`, and `registry` finds it by itself.

Code that several types share does not belong here, but in the package above. The command line imports every type to
make its flags, so a type imports a large library only when it opens a session.
"""
