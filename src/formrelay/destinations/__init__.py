"""What a destination is, and how each type of destination sends.

`interface` says what a type must provide, `types` holds one module for each, and `registry` finds them. The rest is
shared by types: declaring and reading settings, URLs, events, retry schedules and signatures.

Nothing here reads the database or decides when to send: that is `delivery`. No code outside a type's own module may
ask which type a destination has.
"""
