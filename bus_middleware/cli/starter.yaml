# What your agents may do. `busmw up` enforces it, and picks up each edit as you save.
# Try a call against it without running anything:
#   echo '{"hook": "before_tool_call", "event": {"toolName": "exec", "params": {"command": "git reset --hard"}}}' |
#     busmw check -c busmw.yaml
#
# Relative paths start at this file. $CWD is the agent's workspace; $BUSMW_HOME holds the bus's credentials.

# Files that both `commands` and `files` guard. A glob with no folder matches at any depth, and !glob is an exception.
protect:
  secret:                       # never shown, sent or destroyed; a program may use them, as with `source .env`
    - .env{,.*,-*,_*}
    - .dev.vars{,.*}
    - "{local,dev,prod,production,staging,secret,secrets}.env"
    - "!{.env,.dev.vars}*[._-]{example,sample,template,tmpl,tpl,dist,defaults,schema,d.ts}{,.*}"
    - "!.env/{bin,lib,lib64,include,Scripts,pyvenv.cfg}"      # a Python environment of that name
    - "{config/master.key,config/credentials/*.key,.streamlit/secrets.toml}"
    - ~/.ssh/*
    - "!~/.ssh/{*.pub,config,config.d,known_hosts*,authorized_keys}"
    - id_{rsa,dsa,ecdsa,ed25519}
    - ~/{.netrc,.pgpass,.my.cnf,.mylogin.cnf,.git-credentials,.gnupg,.password-store,.vault-token,.npmrc,.pypirc}
    - ~/{.cargo/credentials*,.gem/credentials,.docker/config.json,.kube/config,.terraform.d/credentials*}
    - ~/.config/{git/credentials,gh/hosts.yml,glab-cli/config.yml,rclone/rclone.conf,sops/age}
    - ~/{.cache/huggingface/*token*,.huggingface/token,.databrickscfg,.kaggle/kaggle.json,Library/Keychains}
    # Cloud and hosting tools' logins.
    - ~/{.aws/credentials,.aws/*/cache,.boto,.s3cfg,.oci/*.pem,.fly/config.yml,.railway/config.json}
    - ~/.azure/{*token*,service_principal_entries.*}
    - ~/.config/gcloud/{*credentials*,access_tokens.db}
    - ~/.config/{doctl/config.yaml,hcloud/cli.toml,netlify/config.json,configstore/firebase-tools.json}
    - ~/{.wrangler,.config/.wrangler}/config
    - ~/{.local/share,Library/Application Support}/com.vercel.cli/auth.json
    - ~/{.supabase/access-token,.pulumi/credentials.json}
    # Agents' logins.
    - ~/{.claude/.credentials.json,.codex/auth.json,.gemini/*oauth*.json,.local/share/opencode/auth.json}
    - ~/{.qwen/oauth*,.config/github-copilot,.openclaw/credentials,.openclaw/agents/*/agent/auth*.json}
    - ~/{.copilot/config.json,.copilot/mcp-oauth-config,.local/share/opencode/mcp-auth.json}
    - /etc/shadow
    - /proc/*/environ
  readOnly:                     # may be read, and never changed
    - ~/.ssh/authorized_keys
    # Where `busmw install` wires each host to the bus.
    - "{.claude,.gemini}/settings{,.local}.json"
    - .codex/{hooks.json,config.toml}
    - ~/{.claude,.codex,.copilot}/busmw
    - ~/.gemini/extensions/{busmw,extension-enablement.json}
    - ~/.copilot/{hooks,settings.json,mcp-config.json}
    - .github/copilot/settings{,.local}.json
    - ~/.config/opencode/{plugin,plugins,opencode.json,opencode.jsonc}
    - .opencode/{plugin,plugins}                              # a plugin runs inside opencode, beside ours
    - ~/.openclaw/busmw-plugin
  ours:                         # neither read nor changed
    - $BUSMW_HOME
    - ./busmw.yaml
    - ~/.openclaw/openclaw.json # it wires OpenClaw to the bus, and holds its tokens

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
        - ~/.claude/plans       # hosts keep their plans, notes and skills in these
        - ~/.claude/projects
        - ~/.claude/skills
        - ~/.gemini/tmp

  # Fetch and browser tools may reach any public host, and the usual ports of development servers.
  # The rest of this machine (8001 is kubectl's proxy), your network and cloud metadata addresses are refused.
  web:
    use: urls
    with:
      allow:
        - "*"
        - "{localhost,*.localhost,127.0.0.1,0.0.0.0,[::1]}:{1234,1313,3000-3099,3333,4000-4009,4173-4179,4200-4209}"
        - "{localhost,*.localhost,127.0.0.1,0.0.0.0,[::1]}:{4321-4329,5000-5009,5173-5199,5500,6006,7860-7869}"
        - "{localhost,*.localhost,127.0.0.1,0.0.0.0,[::1]}:{8000,8002-8005,8080-8085,8100,8501-8509,8787,19006}"

  # Refuses tool calls that carry a key or a token, and redacts them from messages and tool results.
  secrets:
    use: secrets
    # with: {env: [DATABASE_PASSWORD]}    # guard these variables' values too
