"""Forms and their answers: the model, its JSON, the checks on answers, conditions and labels.

Nothing here touches a disk, a network or a clock. Other tools' files belong in `formats`, and output belongs in
`payloads` and `reports`.

Start with `fields.flatten`, which turns answers of every question type into one kind of field. Code that only needs
values reads those fields. Code that needs an answer's structure, such as an export, reads `answers`.
"""
