"""Gets deliveries to their receivers, in order.

The database is the queue. `enqueue` adds a delivery in the transaction that stores its revision, and marks the queue
as due. After the commit the `dispatcher` starts a `runner` for that queue, unless it has one. A runner claims the first
pending delivery, sends it through a session of its destination's type (`outbound`), and then settles the result and
claims the next delivery in one transaction (`queue`). So at most one attempt per queue is under way, and a crash
repeats only that one. A runner ends when its queue is empty or must wait: a waiting queue costs a row, and no task.

Only a runner works out when its queue is next due. All else that changes a queue (`controls`) just marks it as due now.

How a message is built and sent does not belong here, but in `destinations`. Checks of access are in `app`.
"""
