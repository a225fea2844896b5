"""The demo: a real server and a real receiver on scratch data.

`stage` sets them up, `story` sends responses through them and checks what arrives, and `scenery` adds enough for a
visit to the console. `formrelay listen` uses the same `receiver`.
"""
