# What hosts offer that tools.json leaves out on purpose. Tests fail on a real tool that is in neither file.
# "Harmless" means only that it takes no shell command, no path on a machine and no URL to fetch. It may still send a
# message or change a setting: restrict such a tool by name, with `rule` or `approval`.

# By host, under the name that its model is given.
tools:
  openclaw: [
    agents_list, agents_wait, ask_user, code_execution, conversations_list, conversations_send, conversations_turn,
    create_goal, dashboard, dismiss_task, gateway, get_goal, github_identity_status, github_publish, heartbeat_respond,
    intent, llm-task, memory_search, mobile_ui, node_inference, onepassword, openclaw, plugins, portal, progress_card,
    screen, secrets, session_status, sessions, sessions_history, sessions_list, sessions_search, sessions_send,
    sessions_yield, show_widget, skill_workshop, structured_output, subagents, talk_voice, theme, tts, update_goal,
    web_search, wiki_apply, wiki_get, wiki_lint, wiki_search, wiki_status, workboard_attachment_add,
    workboard_attachment_delete, workboard_attachment_read, workboard_block, workboard_board_archive,
    workboard_board_delete, workboard_boards, workboard_claim, workboard_comment, workboard_complete,
    workboard_dispatch, workboard_heartbeat, workboard_link, workboard_list, workboard_move, workboard_notify_advance,
    workboard_notify_events, workboard_notify_list, workboard_notify_subscribe, workboard_notify_unsubscribe,
    workboard_promote, workboard_proof, workboard_protocol_violation, workboard_read, workboard_reassign,
    workboard_reclaim, workboard_release, workboard_runs, workboard_stats, workboard_unblock, workboard_worker_log,
    x_search,
  ]
  claude-code: [
    Agent, CronCreate, CronDelete, CronList, ExitWorktree, ListAgents, ReportFindings, ScheduleWakeup, SendMessage,
    Skill, TaskStop, WebSearch,
  ]
  codex: [
    clock.sleep, collaboration.followup_task, collaboration.interrupt_agent, collaboration.list_agents,
    collaboration.send_message, collaboration.spawn_agent, collaboration.wait_agent,
    functions.exec,  # JavaScript; each tool that it calls is an event of its own
    functions.list_agent_models, functions.request_user_input_async, functions.send_message_to_user_async,
    functions.wait, list_agent_models, list_mcp_resource_templates, list_mcp_resources, tool_search, web_search,
  ]
  gemini: [
    activate_skill, enter_plan_mode, google_web_search, invoke_agent, list_background_processes,
    read_background_output, update_topic, write_todos,
  ]
  copilot: [
    fetch_copilot_cli_documentation, list_agents, list_bash, read_agent, read_bash, session_store_sql, skill, sql,
    stop_bash, task, write_agent,
  ]
  opencode: [skill, task, todowrite]
  mcp-filesystem: [list_allowed_directories]

# By host: globs of TOOL.PARAMETER whose name says command, path or URL, with why it is not judged as one.
parameters:
  openclaw:
    "*.gatewayUrl": OpenClaw accepts only its own gateway.
    "*.filename": A name for a file in OpenClaw's media store.
    computer.path.*: The items of a menu.
    gateway.path: A key of the config.
    nodes.invokeCommand: A node's method. OpenClaw refuses those that run programs or transfer files.
    portal.path: Part of a link that the user is shown.
    sessions_list.workspaceDir: A filter.
    sessions_spawn.attachAs.mountPath: A hint in the child's prompt.
    skill_workshop.*path: Inside a stored proposal.
    wiki_apply.claims.*.path: Only noted.
    workboard_attachment_add.fileName: Only noted.
    workboard_complete.*: Only noted.
    workboard_proof.*: Only noted.
  claude-code:
    ReportFindings.findings.*.file: Only shown.
    TaskStop.shell_id: The id of a task.
  codex:
    collaboration.list_agents.path_prefix: Part of an agent's name.
  copilot:
    "*bash.shellId": The id of a shell.
    create.file_text: What is written.
    "*.paths": The adapter makes it a list, which is judged.
  opencode:
    task.command: The slash command that started the task.
