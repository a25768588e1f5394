"""The provider's half of the exchange.

`uploads` takes in an epoch and `panels` reads it. `intake` accepts a request, and `sketches` or
`direct` answers it in a job.
"""
