# What your agents may do. `busmw up` enforces it, and picks up each edit as you save.
# Try a call against it without running anything:
#   echo '{"hook": "before_tool_call", "event": {"toolName": "exec", "params": {"command": "git reset --hard"}}}' |
#     busmw check -c busmw.yaml
#
# Relative paths start at this file. $CWD is the agent's workspace; $BUSMW_HOME holds the bus's credentials.

validators:
  # Refuses irreversible mistakes (deleting outside the workspace, git reset --hard, a force push, curl | sh...),
  # and asks you about what it cannot be sure of. It is no sandbox: a script can still do anything.
  commands:
    use: shell
    with:
      deny:
        - busmw                 # or the agent could approve its own calls, or switch this policy off
        - bus_middleware*       # the same, as python -m
      allow: [busmw --help, busmw --version, busmw status, busmw check, busmw test]
      ask: []                   # for example: [npm publish, git push origin main]
      protect:                  # no command may name or change these
        - $BUSMW_HOME
        - ./busmw.yaml
        - ~/.ssh/id_*
        - "!~/.ssh/*.pub"
        - ~/.ssh/authorized_keys
        - ~/{.aws/credentials,.gnupg,.netrc,.git-credentials}
        # Where `busmw install` wires each host to the bus.
        - "{.claude,.gemini}/settings{,.local}.json"
        - .codex/{hooks.json,config.toml}
        - ~/.openclaw/{openclaw.json,busmw-plugin}

  # File tools may read almost anywhere, and write only where the work is.
  files:
    use: paths
    with:
      read: [/]
      write:
        - $CWD
        - ./                    # this project, also for an agent that was started in one of its folders
        - /tmp
        - /var/tmp
        - /var/folders          # macOS's temporary files
        - ~/.claude/plans       # hosts keep their plans and notes in these
        - ~/.claude/projects
        - ~/.gemini/tmp
      deny:
        - $BUSMW_HOME
        - ./busmw.yaml
        - ~/{.ssh,.aws,.gnupg,.netrc,.git-credentials}
        - /etc/shadow
        - /proc/*/environ
        - .env
        - .env.{local,production}
        - "{.claude,.gemini}/settings{,.local}.json"
        - .codex/{hooks.json,config.toml}
        - ~/.openclaw/{openclaw.json,busmw-plugin}

  # Fetch and browser tools may reach any public host, and the usual ports of development servers.
  # The rest of this machine, your network and cloud metadata addresses are refused.
  web:
    use: urls
    with:
      allow: ["*", "localhost:3000", "localhost:4200", "localhost:5173", "localhost:8000", "localhost:8080",
              "127.0.0.1:3000", "127.0.0.1:4200", "127.0.0.1:5173", "127.0.0.1:8000", "127.0.0.1:8080"]

  # Refuses tool calls that carry a key or a token, and redacts them from messages and tool results.
  secrets:
    use: secrets
    # with: {env: [DATABASE_PASSWORD]}    # guard these variables' values too
