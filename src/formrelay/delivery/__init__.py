"""Gets deliveries to their receivers, in order.

The database is the queue. `enqueue` adds a delivery in the transaction that stores its revision, and marks the queue
as due. Unless the queue has a `runner`, the `dispatcher` claims its next deliveries in that transaction too
(`claiming`), and starts one after the commit. A runner sends through sessions of the destination's type (`outbound`),
and then settles the results (`settling`) and claims again in one transaction (`steps`). So a crash repeats only the
attempts that were under way. A runner ends when its queue is empty or must wait: a waiting queue costs a row, and no
task.

Only a runner works out when its queue is next due. All else that changes a queue (`controls`) just marks it as due now.

How a message is built and sent does not belong here, but in `destinations`. Checks of access are in `app`.
"""
