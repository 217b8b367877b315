# The policy of a worker that should never have been started.
validators:
  production: {use: rule, with: {deny: "false", message: never}}
