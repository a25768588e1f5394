"""What an operator watches: logs, request ids and metrics. None of them names a person."""
