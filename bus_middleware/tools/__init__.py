"""What a tool call means: which tool a name stands for, which parameters hold what, and where a path leads.

`busmw-hook` starts for each call, so `links` and the modules that it loads import nothing slow, not even `re`.
"""
