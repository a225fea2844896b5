"""Gets deliveries to their receivers, in order.

The database is the queue. `queueing` adds a delivery in the transaction that stores its revision, and marks the
queue as due. After the commit the `dispatcher` starts a `runner` for that queue, unless it has one. A runner takes
the first pending delivery, has the `courier` make one attempt, and then commits the result and takes the next
delivery in one transaction (`transitions`). So at most one attempt per queue is under way, and a crash repeats only
that one. A runner ends when its queue is empty or must wait: a waiting queue costs a row, and no task.

Only a runner works out when its queue is next due. All else that changes a queue just asks for it to be looked at.
"""
