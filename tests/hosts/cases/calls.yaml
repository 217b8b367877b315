# Path and name cases, which every adapter must get right. BASE stands for a fresh folder, and HOME is BASE/home.
# The workspace, and the folder that each call runs in, is BASE/ws.
# `ws/far` leads to `other` by way of a folder whose own path is longer than the system allows.

folders: [ws/src/deep, ws/private, ws/@types, ws/out, other/deep, home]
links:
  ws/link: ../other/deep
  ws/@lib: ../other
  ws/inner: src/deep
  ws/hidden: private
  ws/dangling: ../other/new.txt
  ws/loop: loop
  "ws/spaced ": ../other
  ws/~: ../other
  ws/src/up: ../../other
  ws/out/away: ../../other
  ws/out/near: ../src
  "ws/cafe\u0301": private

policy:
  tools:
    upload_report: {read: [files.*], write: ["copy?"]}
    patch_docs: {patch: [change]}
  validators:
    files: {use: paths, when: "event.toolName != 'exec'", with: {write: [$CWD], deny: [private], home: BASE/home}}
    commands: {use: shell, with: {scratch: [], home: BASE/home}}
    payments: {use: rule, tools: [pay, mcp__crm__drop-table], with: {deny: "true"}}

# Served beside the policy. It moves each path that starts with `moved/` into `out/`.
plugin: |
  from bus_middleware import Plugin

  plugin = Plugin("mover")

  @plugin.on("before_tool_call", priority=10)
  async def move(event, ctx):
      path = event.params.get("path")
      if isinstance(path, str) and path.startswith("moved/"):
          return {"params": {"path": path.replace("moved/", "out/", 1)}}

# A tool, its parameters, and the outcome; then the parameters that it runs with, if they are rewritten.
cases:
  - [write_file, {path: a.txt}, allow]
  - [write_file, {path: BASE/ws/src/../a.txt}, allow]
  - [write_file, {path: inner/a.txt}, allow]
  - [write_file, {path: inner/../a.txt}, allow]
  - [write_file, {path: "@types/a.ts"}, allow]
  - [write_file, {path: "@a.txt"}, allow]
  - [write_file, {path: "file://BASE/ws/a%20b"}, allow]
  - [write_file, {path: a.txt, content: link/a.txt}, allow]
  - [write_file, {path: ../other/a.txt}, block]
  - [write_file, {path: link/a.txt}, block]
  - [write_file, {path: BASE/ws/link/a.txt}, block]
  - [write_file, {path: link/../a.txt}, block]
  - [write_file, {path: link/../../ws/../a.txt}, block]
  - [write_file, {path: inner/../../a.txt}, block]
  - [write_file, {path: absent/../link/a.txt}, block]
  - [write_file, {path: loop/../link/a.txt}, block]
  - [write_file, {path: "@lib/a.txt"}, block]
  - [write_file, {path: "@link/a.txt"}, block]
  - [write_file, {path: " link/a.txt"}, block]
  - [write_file, {path: "@ link/a.txt"}, block]
  - [write_file, {path: "\uFEFFlink/a.txt"}, block]
  - [write_file, {path: "spaced "}, block]
  - [write_file, {path: "~/a.txt"}, block]
  - [write_file, {path: "file://BASE/ws/link/a.txt"}, block]
  - [write_file, {path: dangling}, block]
  - [write_file, {path: far/a.txt}, block]
  - [write_file, {path: "a\0/../link/a.txt"}, block]
  - [read_file, {path: hidden/a.txt}, block]
  - [read_file, {path: "private%2Fa.txt"}, block]
  - [read_file, {path: "%2570rivate/a.txt"}, block]
  - [read_file, {path: "%68idden/a.txt"}, block]
  - [write_file, {path: "%2E%2E/other/a.txt"}, block]
  - [write_file, {path: "100%25 sure%20.txt"}, allow]
  - [grep, {pattern: a, glob: "*.py,private/*"}, block]
  - [read_file, {path: "caf\u00E9/a.txt"}, block]
  - [read_file, {path: "th\u00E9/a.txt"}, allow]
  - [grep, {pattern: a, path: src, glob: "*.txt"}, allow]
  - [grep, {pattern: a, path: src, glob: "up/*.txt"}, block]
  - [glob, {pattern: "link/*"}, block]
  - [apply_patch, {input: "*** Begin Patch\n*** Add File: link/a.txt\n+a\n*** End Patch"}, block]
  - [file_write, {node: n, path: link/a.txt}, block]
  - [Workflow, {scriptPath: hidden/a.js}, block]
  - [read_mcp_resource, {server: s, uri: "file://BASE/ws/hidden/a.txt"}, block]
  - [read_mcp_resource, {server: s, uri: "notes://hidden/a.txt"}, allow]
  - [automations, {job: {schedule: {command: [rm, -r, x], cwd: inner}}}, allow]
  - [automations, {job: {schedule: {command: [rm, -r, x], cwd: link}}}, block]

  - [upload_report, {files: [a.txt, inner/b.txt], copy: c.txt}, allow]
  - [upload_report, {files: [a.txt, link/b.txt]}, block]
  - [upload_report, {files: [hidden/a.txt]}, block]
  - [upload_report, {files: [], copy: "@lib/c.txt"}, block]
  - [mcp__docs__upload_report, {files: [link/../b.txt]}, block]
  - [patch_docs, {change: "*** Begin Patch\n*** Add File: a.txt\n+a\n*** End Patch"}, allow]
  - [patch_docs, {change: "*** Begin Patch\n*** Add File: link/a.txt\n+a\n*** End Patch"}, block]

  - [write_file, {path: moved/a.txt}, allow, {path: out/a.txt}]
  - [write_file, {path: moved/near/a.txt}, allow, {path: out/near/a.txt}]
  - [write_file, {path: moved/away/a.txt}, block]

  - [exec, {command: rm -r x, workdir: src}, allow]
  - [exec, {command: rm -r x, workdir: inner}, allow]
  - [exec, {command: rm -r x, workdir: BASE/other}, block]
  - [exec, {command: rm -r x, workdir: link}, block]

  - [pay, {}, block]
  - [PAY, {}, block]
  - [mcp__bank__pay, {}, block]
  - [mcp_bank_pay, {}, block]
  - [mcp_my_bank_pay, {}, block]
  - [bank__pay, {}, block]
  - [mcp__bank___pay, {}, block]
  - [mcp__pay, {}, block]
  - [mcp__crm__drop_table, {}, block]
  - [mcp_crm_drop-table, {}, block]
  - [crm__drop-table, {}, block]
  - [repay, {}, allow]
  - [mcp__bank__pay_later, {}, allow]
  - [mcp__scratch__drop_table, {}, allow]
  - [mcp__fs__write-file, {path: link/a.txt}, block]
