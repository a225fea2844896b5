"""What every other package may use: the clock, errors, limits, settings, keys, logs and exact JSON.

Nothing here imports another package of formrelay. Code that only one package needs belongs in that package.
"""
