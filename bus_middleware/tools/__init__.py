"""What a tool call means: which tool a name stands for, which parameters hold what, and where a path leads.

`busmw-hook` starts for each call and loads all but `globs`, so those modules import nothing slow, not even `re`.
"""
