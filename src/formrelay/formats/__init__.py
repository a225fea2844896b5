"""Forms and records of other tools, turned into formrelay's own. One module or package per tool. All pure."""
