"""The demo: a real server and a real receiver on temporary data.

`environment` starts them, `scenario` sends responses through them and checks what arrives, and `sample_data` adds
enough to explore the console. `formrelay listen` uses the same `receiver`. Nothing that a real server needs belongs
here, and printing belongs in `cli`.
"""
